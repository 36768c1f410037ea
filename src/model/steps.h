#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <ranges>
#include <vector>

#include "model/estimate.h"
#include "model/fact.h"

namespace paceline {

// One step, or several that a source timed only together.
struct Step {
  double index = 0;    // Of the last step covered. Counters that restart with each epoch are added up.
  double seconds = 0;  // Of one step.
};

// What timed the steps, in rising order of trust.
enum class StepClock { kNone, kTimestamps, kBar, kTimers, kPrinted };

// The collectives that one process has called so far, or calls in a step.
struct CollectiveTally {
  double calls = 0;
  double small_calls = 0;  // Those whose time is latency, not bytes.
  double reduced_bytes = 0;
  double reduced_values = 0;
  double sharded_bytes = 0;  // The whole buffers of all-gathers and reduce-scatters.
  double sent_bytes = 0;     // Through each link of a ring, by all of these.
  int smallest_group = 0;    // Of the calls that are not small; 0 if unknown.
};

// The steps of one loop of one process after its warm-up, from a log or a recording.
struct RankSteps {
  Scope scope;
  Source source;
  StepClock clock = StepClock::kNone;
  std::vector<Step> steps;       // A long run's are averaged into a few hundred.
  PhaseSeconds seconds;          // Means.
  PhaseSeconds typical_seconds;  // Medians, which rare stalls do not move.
  std::optional<double> samples_per_second;
  std::optional<double> epoch_seconds;
  std::optional<double> total_steps;  // Of an epoch, unless the counter runs through the whole run.
  bool counts_whole_run = false;
  bool trains = false;  // At least one step was done.
  double covered_seconds = 0;
  int64_t lines = 0;
  std::optional<double> drift;  // The step time of the last third over that of the first.

  std::optional<CollectiveTally> collectives_per_step;
  // Where micro-batches are logged: the bytes reduced in those that end in no optimizer step.
  std::optional<double> bytes_reduced_between_updates;
  std::optional<double> micro_batches_per_update;

  std::string name;
  std::vector<Reading> readings;  // Every figure for its step. The first is the one in `seconds`.
  StepUnit unit = StepUnit::kUnknown;
  bool is_disputed = false;  // By its second reading.
  bool may_be_other_work = false;
  bool is_other_work = false;  // By the rest of the run's input. It then times no step.
  bool leaps = false;          // Its counter skips the steps before a checkpoint.
  int64_t first_line = 0;
  double first_step = 0;  // The count from which its steps ran: above 0 in a resumed run.
  double last_step = 0;
  double steps_done = 0;                      // In all its epochs.
  std::optional<double> first_clock_seconds;  // Timestamps, which show two logs to be of one run.
  std::optional<double> last_clock_seconds;
  std::shared_ptr<History> history;  // Of a log. A recording has its own.
};

// A process that is seen from its start always warms up in these: DDP rebuilds its buckets, and the allocator fills.
constexpr double kWarmUpSteps = 3;

// How many leading items are warm-up: each is clearly slower than the mean of those after it. At least half remain.
// An item covers `count` steps of `seconds` each.
template <typename Items, typename Seconds, typename Count>
size_t CountWarmUp(const Items& items, Seconds seconds, Count count) {
  constexpr double kWarmUpFactor = 1.25;  // Ordinary steps stay within this of the mean.
  double later_seconds = 0;
  double later_steps = 0;
  for (const auto& item : items) {
    later_seconds += std::invoke(seconds, item) * std::invoke(count, item);
    later_steps += std::invoke(count, item);
  }
  size_t warm_up = 0;
  for (; warm_up < std::size(items) / 2; ++warm_up) {
    const double own = std::invoke(seconds, items[warm_up]);
    later_seconds -= own * std::invoke(count, items[warm_up]);
    later_steps -= std::invoke(count, items[warm_up]);
    if (!(later_seconds > 0 && own > kWarmUpFactor * later_seconds / later_steps)) break;
  }
  return warm_up;
}

template <typename Items, typename Seconds>
size_t CountWarmUp(const Items& items, Seconds seconds) {
  return CountWarmUp(items, seconds, [](const auto&) { return 1.0; });
}

}  // namespace paceline
