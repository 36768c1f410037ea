// Megatron-LM's line for each logged iteration, and the optimizer's time among its timers.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

enum Trigger { kIteration, kTimersInLine, kTimerOverRanks };

void ReadIteration(const Line& line) {
  Progress progress{.series = "megatron", .counts_whole_run = true, .unit = StepUnit::kUpdate};
  std::string_view position = After(line.text, "iteration ");
  progress.figures.step = TakeNumber(position);
  progress.figures.total = NumberAfter(position, "/");
  const std::optional<double> seconds = FromMilliseconds(NumberAfter(line.text, "per iteration (ms):"));
  const std::optional<double> batch = NumberAfter(line.text, "global batch size:");
  progress.figures.seconds[Phase::kStep] = seconds;
  if (batch && seconds > 0) progress.figures.samples_per_second = *batch / *seconds;
  line.Emit(progress);
}

std::string_view Read(const Line& line, const Triggered& triggered) {
  if (triggered[0] == kIteration) {
    ReadIteration(line);
    return "megatron";
  }
  // Of `(least, most)` over the ranks, all wait for the most.
  const std::optional<double> optimizer = triggered[0] == kTimersInLine ? NumberAfter(line.text, "| optimizer:")
                                                                        : NumberAfter(After(line.text, ".: ("), ", ");
  Progress progress{.series = "megatron timers"};
  progress.figures.seconds[Phase::kOptimizer] = FromMilliseconds(optimizer);
  if (optimizer) line.Emit(progress);
  return "megatron";
}

}  // namespace

std::unique_ptr<Importer> MakeMegatronImporter() {
  return MakeImporter(
      {R"(elapsed time per iteration \(ms\))", R"(time \(ms\) \| forward-)", R"(  optimizer \.+: \(\d)"}, Read);
}

}  // namespace paceline
