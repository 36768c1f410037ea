// DeepSpeed's throughput line, and the timers of `wall_clock_breakdown`.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/text/timestamp.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

enum Trigger { kThroughput, kTimers };

// Its rate leaves out data loading, so the timestamps give the step time.
void ReadThroughput(const Line& line) {
  Progress progress{.series = "deepspeed", .counts_whole_run = true};
  progress.figures.step = NumberAfter(line.text, "global_step=");
  progress.figures.clock_seconds = FindTimestamp(line.text);
  progress.figures.samples_per_second = NumberAfter(line.text, "CurrSamplesPerSec=");
  line.Emit(progress);
}

void ReadTimers(const Line& line) {
  const auto timer = [&](std::string_view short_name, std::string_view long_name) {
    const std::optional<double> value = NumberAfter(line.text, short_name);
    return FromMilliseconds(value ? value : NumberAfter(line.text, long_name));
  };
  Progress progress{.series = "deepspeed phases"};
  PhaseSeconds& seconds = progress.figures.seconds;
  seconds[Phase::kForward] = timer(" fwd:", " forward:");
  seconds[Phase::kBackward] = timer(" bwd_inner:", " backward_inner:");
  seconds[Phase::kCommunication] = timer(" bwd_allreduce:", " backward_allreduce:");
  seconds[Phase::kOptimizer] = timer(" step:", " step:");
  const std::optional<double> all_of_backward = timer(" bwd:", " backward:");
  if (!seconds[Phase::kForward] || !all_of_backward) return;
  seconds[Phase::kStep] = *seconds[Phase::kForward] + *all_of_backward + seconds[Phase::kOptimizer].value_or(0);
  line.Emit(progress);
}

std::string_view Read(const Line& line, const Triggered& triggered) {
  triggered[0] == kThroughput ? ReadThroughput(line) : ReadTimers(line);
  return "deepspeed";
}

}  // namespace

std::unique_ptr<Importer> MakeDeepSpeedImporter() {
  return MakeImporter({"CurrSamplesPerSec=", R"(time \(ms\) \| (?:fwd|forward[:_]|optimizer))"}, Read);
}

}  // namespace paceline
