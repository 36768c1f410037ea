// The Hugging Face Trainer's closing summary: printed, in train_results.json or at the end of trainer_state.json.

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

enum Trigger { kRates, kRuntime, kTrainLoss, kLoggedLoss, kLoggedStep, kTotalSteps };

constexpr double kRateRounding = 0.0005;  // The rates have three decimals.
constexpr double kLowestUsableRate = 10 * kRateRounding;
// `train_loss` sums only this start's losses, over all steps. So it falls short of the logged ones after resuming.
constexpr double kResumedLossShare = 0.8;
constexpr double kFewestLosses = 5;

class TransformersImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {"train_(?:samples|steps)_per_second",
            R"(train_runtime["']: )",
            R"(^ +"train_loss": )",
            R"(^      "loss": )",
            R"(^      "step": )",
            "Total optimization steps = "};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    for (const int trigger : triggered) Note(line, trigger);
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
