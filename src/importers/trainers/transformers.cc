// The Hugging Face Trainer's closing summary: printed, in train_results.json or at the end of trainer_state.json. And
// the bar that it draws in a notebook.

#include <cmath>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

enum Trigger { kRates, kRuntime, kTrainLoss, kLoggedLoss, kLoggedStep, kTotalSteps, kNotebookBar };

constexpr double kRateRounding = 0.0005;  // The rates have three decimals.
constexpr double kLowestUsableRate = 10 * kRateRounding;
// `train_loss` sums only this start's losses, over all steps. So it falls short of the logged ones after resuming.
constexpr double kResumedLossShare = 0.8;
constexpr double kFewestLosses = 5;

// `[ 21/4720 02:29 < 10:16:13, 0.13 it/s, Epoch 0.04/10]`. The rate has two decimals, so the time that remains says it
// better. The time that has passed is only this start's.
bool ReadNotebookBar(const Line& line) {
  constexpr double kShortestUsableSeconds = 30;
  static const Pattern bar(R"(\[ *(\d+)/(\d+) [\d:]+ < ([\d:]+), ([\d.]+) it/s, Epoch [\d./]+ ?\])");
  const std::optional<Match> match = bar.Find(line.text);
  if (!match) return false;
  const double steps_left = match->Number(2).value_or(0) - match->Number(1).value_or(0);
  const double seconds_left = ParseSeconds((*match)[3]).value_or(0);
  const double rate = match->Number(4).value_or(0);
  if (steps_left > 0 && seconds_left >= kShortestUsableSeconds) {
    line.Emit(Measure::kStepSeconds, seconds_left / steps_left, Basis::kStated);
  } else if (rate >= 0.1) {
    line.Emit(Measure::kStepSeconds, 1 / rate, Basis::kStated);
  }
  return true;
}

class TransformersImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {"train_(?:samples|steps)_per_second",
            R"(train_runtime["']: )",
            R"(^ +"train_loss": )",
            R"(^ +"loss": )",
            R"(^ +"step": )",
            "Total optimization steps = ",
            " it/s, Epoch "};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    for (const int trigger : triggered) Note(line, trigger);
    if (triggered[0] == kNotebookBar) return ReadNotebookBar(line) ? "transformers" : kNotMine;
    if (triggered[0] > kRuntime) return kNotMine;
    if (triggered[0] == kRates && !is_resumed_) ReadRates(line);
    // The printed dict is a rule in endings/trainers.cc.
    if (Contains(line.text, "train_runtime\": ")) line.Emit(EventKind::kTrainingDone);
    return "transformers";
  }

 private:
  void Note(const Line& line, int trigger) {
    if (trigger == kRuntime) runtime_seconds_ = LooseNumber(line.text, "train_runtime");
    if (trigger == kLoggedStep) steps_ = NumberAfter(line.text, ":");
    if (trigger == kTotalSteps) steps_ = NumberAfter(line.text, "steps = ");
    if (trigger == kLoggedLoss) {
      loss_sum_ += NumberAfter(line.text, ":").value_or(0);
      ++losses_;
    }
    if (trigger == kTrainLoss && losses_ >= kFewestLosses && loss_sum_ > 0)
      is_resumed_ = NumberAfter(line.text, ":") < kResumedLossShare * loss_sum_ / losses_;
  }

  void ReadRates(const Line& line) {
    const std::optional<double> rate = LooseNumber(line.text, "train_steps_per_second");
    if (const auto step = LeadingNumber(DictText(line.text, "global_step/max_steps"))) steps_ = step;
    const bool is_counted = rate && steps_ > 0 && runtime_seconds_ > 0;
    // The rates count all steps that were planned, so they are too high where training stopped early.
    const bool agrees = is_counted && std::abs(*steps_ / *runtime_seconds_ - *rate) < kRateRounding + *rate / 100;
    if (!is_counted || agrees)
      line.Emit(Measure::kSamplesPerSecond, LooseNumber(line.text, "train_samples_per_second"));
    if (agrees || (is_counted && losses_ > 0)) {
      line.Emit(Measure::kStepSeconds, *runtime_seconds_ / *steps_);
    } else if (rate >= kLowestUsableRate) {
      line.Emit(Measure::kStepSeconds, 1 / *rate);
    }
  }

  std::optional<double> runtime_seconds_;
  std::optional<double> steps_;
  double loss_sum_ = 0;
  double losses_ = 0;
  bool is_resumed_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeTransformersImporter() { return std::make_unique<TransformersImporter>(); }

}  // namespace paceline
