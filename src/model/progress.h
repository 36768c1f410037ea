#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>

namespace paceline {

enum class Phase { kStep, kData, kForward, kBackward, kCompute, kCommunication, kOptimizer, kGeneration };
constexpr size_t kPhaseCount = 8;

constexpr const char* NameOf(Phase phase) {
  return std::array{
      "step", "data", "forward", "backward", "compute", "communication", "optimizer", "generation"}[static_cast<size_t>(
      phase)];
}

enum class Statistic {
  kRecent,       // One step, or the mean of the steps since the last line.
  kRunningMean,  // The mean since the step counter began.
  kBarRate,      // A progress bar's own estimate, which may be smoothed and is often rounded hard.
  kSummary,      // The mean of a whole epoch or run, printed at its end.
};

// What a step counter counts. The two differ only under gradient accumulation.
enum class StepUnit { kUnknown, kUpdate, kMicroBatch };

// One value for each phase of a step; the step itself contains the others.
class PhaseSeconds {
 public:
  std::optional<double>& operator[](Phase phase) { return seconds_[static_cast<size_t>(phase)]; }
  const std::optional<double>& operator[](Phase phase) const { return seconds_[static_cast<size_t>(phase)]; }

  // What the other phases leave of the step.
  std::optional<double> Rest() const {
    if (!seconds_[0]) return std::nullopt;
    double rest = *seconds_[0];
    for (size_t i = 1; i < kPhaseCount; ++i) rest -= seconds_[i].value_or(0);
    return rest > 0 ? rest : 0;
  }

 private:
  std::array<std::optional<double>, kPhaseCount> seconds_;
};

// The figures of one progress line.
struct ProgressFigures {
  std::optional<double> epoch;
  std::optional<double> step;                // Steps done, in the epoch or in the run.
  std::optional<double> total;               // Where `step` will end.
  std::optional<double> optimizer_step;      // Only where it is printed beside a count of micro-batches.
  std::optional<double> clock_seconds;       // A timestamp or an elapsed time; only differences mean anything.
  std::optional<double> samples_per_second;  // Of all ranks together.
  std::optional<double> epoch_seconds;
  PhaseSeconds seconds;
  std::optional<double> eta_seconds;  // Until `total`, or until the last epoch ends.
  double rounding_seconds = 0;        // Of the step's time: half of its last digit.
};

struct Progress {
  std::string series;  // Lines with the same name and scope count the same loop.
  Statistic statistic = Statistic::kRecent;
  bool counts_whole_run = false;  // The counter does not restart with each epoch.
  ProgressFigures figures;
  StepUnit unit = StepUnit::kUnknown;
  bool may_be_other_work = false;  // Nothing on the line says that it is training, as with a bare bar.
};

}  // namespace paceline
