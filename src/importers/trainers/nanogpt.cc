// nanoGPT and its descendants: build-nanogpt, llm.c, nanochat and modded-nanogpt.

#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/elapsed_steps.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

enum Trigger { kSpeedrun, kIteration, kBars, kEvaluation, kTokens, kSetting };

constexpr std::string_view kFormat = "nanogpt";

class NanoGptImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(^step:\d+/\d+ (?:\w+:\S+ )*train_time:\d)",
            R"(iter \d+: loss [\d.]+, time [\d.]+ms)",
            R"(\| dt: [\d.]+ ?ms \| tok|\| \(?[\d.]+ ms \| (?:\S+ bf16 MFU|\d+ tok/s))",
            R"(step \d+: train loss [\d.]+, val loss |^validation loss: |^HellaSwag accuracy: )",
            "tokens per iteration will be: ",
            "^(?:Overriding: )?(?:block|batch)_size = "};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    switch (triggered[0]) {
      case kSpeedrun: return ReadSpeedrun(line);
      case kIteration: return ReadStep(line, After(line.text, "iter "), NumberAfter(line.text, ", time "));
      case kBars: return ReadBars(line);
      case kEvaluation: follows_evaluation_ = true; return line.text.starts_with("step") ? kFormat : kNotMine;
      case kTokens: return ReadTokens(line);
      default:
        if (Contains(line.text, "block_size")) block_size_ = NumberAfter(line.text, "= ");
        names_batch_ |= Contains(line.text, "batch_size");
        return kNotMine;
    }
  }

 private:
  static Progress At(std::string_view position) {
    Progress progress{.series = "nanogpt", .counts_whole_run = true, .unit = StepUnit::kUpdate};
    progress.figures.step = TakeNumber(position);
    if (position.starts_with('/')) progress.figures.total = LeadingNumber(position.substr(1));
    return progress;
  }

  // `train_time` is a clock that stops for validation, and in early records starts again after ten steps.
  std::string_view ReadSpeedrun(const Line& line) {
    Progress progress = At(After(line.text, "step:"));
    std::string_view time = After(line.text, "train_time:");
    const std::optional<double> value = TakeNumber(time);
    const std::optional<double> unit = SecondsPerUnit(Before(time, " "));
    if (!value || !unit) return kFormat;
    progress.figures.clock_seconds = *value * *unit;
    steps_.Emit(line, progress);
    return kFormat;
  }

  std::string_view ReadBars(const Line& line) {
    std::optional<double> milliseconds = NumberAfter(line.text, "| dt:");
    const std::string_view before_unit = Before(line.text, " ms |");
    if (!milliseconds) milliseconds = ParseNumber(before_unit.substr(before_unit.find_last_of(" (") + 1));
    return ReadStep(line, Trim(After(line.text, "step"), ": "), milliseconds);
  }

  // The time of a step that evaluates includes the evaluation and the checkpoint.
  std::string_view ReadStep(const Line& line, std::string_view position, std::optional<double> milliseconds) {
    Progress progress = At(position);
    if (!progress.figures.step || !milliseconds) return kNotMine;
    if (std::exchange(follows_evaluation_, false)) return kFormat;
    progress.figures.seconds[Phase::kStep] = FromMilliseconds(milliseconds);
    line.Emit(progress);
    return kFormat;
  }

  // The ranks share the accumulation steps, so an iteration is the same work on any number of them. `batch_size` is
  // that of a micro-batch.
  std::string_view ReadTokens(const Line& line) {
    const std::optional<double> tokens = NumberAfter(line.text, "will be: ");
    if (tokens && block_size_ > 0) line.Emit(Measure::kGlobalBatch, *tokens / *block_size_);
    if (block_size_ > 0 || !names_batch_) line.Emit(EventKind::kBatchIsGlobal);
    line.Emit(EventKind::kFixedIterations);
    return kFormat;
  }

  ElapsedSteps steps_;
  std::optional<double> block_size_;
  bool names_batch_ = false;
  bool follows_evaluation_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeNanoGptImporter() { return std::make_unique<NanoGptImporter>(); }

}  // namespace paceline
