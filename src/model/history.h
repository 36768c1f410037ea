#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "model/source.h"
#include "model/step_record.h"

namespace paceline {

constexpr double kLongestWarmUpSteps = 10;  // Slow steps beyond these count.

// Where a rank's training thread stood at one moment.
struct StackSample {
  double step = 0;     // The index of the step under way. On a GPU it may be a step or two behind.
  std::string phase;   // One of the words in docs/formats.md.
  std::string at;      // The innermost frame of the user's own code: `file:line in function`.
  std::string inside;  // The innermost of all, if that is a library's.
  double backwards = 0;
  double progress = 0;  // Rises with each batch, backward and collective.
  Source source;
};

// The wait for an epoch's first batch is part of training. It is told apart so that it passes for no stall.
enum class EpisodeKind { kCheckpoint, kEvaluation, kStall, kEpochStart };
constexpr size_t kEpisodeKinds = 4;

// Time that one step lost, beyond what the steps around it took.
struct Episode {
  EpisodeKind kind = EpisodeKind::kStall;
  double step = 0;  // Its index.
  double seconds = 0;
  double usual_seconds = 0;
  double end_seconds = 0;  // Since the first step began.
  StepRecord excess;       // Of each phase over that of the usual step.
  std::optional<StackSample> sample;
  std::optional<Source> source;
};

struct EpisodeTotal {
  double count = 0;
  double seconds = 0;
};

// All the steps of one rank, in bounded room.
struct History {
  std::vector<StepRecord> stretches;  // Sums of steps, less their episodes. A short run has one for each step.
  std::vector<Episode> episodes;      // The latest, in order.
  std::array<EpisodeTotal, kEpisodeKinds> totals;
  double warm_up_seconds = 0;       // Beyond the usual, in first steps that would else be stalls.
  StepRecord latest{.count = 0};    // The sum of the last few steps, whole.
  std::optional<double> nan_since;  // The index from which every loss was NaN.

  const EpisodeTotal& TotalOf(EpisodeKind kind) const { return totals[static_cast<size_t>(kind)]; }
};

// A process at one moment. What it could not measure is 0.
struct ProcessStatus {
  double seconds = 0;       // Since it started.
  double idle_seconds = 0;  // Since its last step.
  double steps = 0;
  double host_bytes = 0;
  double peak_host_bytes = 0;
  double free_host_bytes = 0;
  double device_bytes = 0;
  double peak_device_bytes = 0;
  double free_device_bytes = 0;
  double sent_bytes = 0;  // Through the interface that leads to the master, by all processes of the host.
};

// Where the wall clock of a run went. The parts add up to the total.
struct TimeSpent {
  std::optional<double> startup_seconds;  // Absent in a recording that does not say when its process began.
  double training_seconds = 0;
  double evaluation_seconds = 0;
  double checkpoint_seconds = 0;
  double stall_seconds = 0;
  double shutdown_seconds = 0;
  double warm_up_steps = 0;    // Those that the step time leaves out.
  double warm_up_seconds = 0;  // What they took beyond the later steps, the first step apart.

  double Total() const {
    return startup_seconds.value_or(0) + training_seconds + evaluation_seconds + checkpoint_seconds + stall_seconds +
           shutdown_seconds;
  }
};

}  // namespace paceline
