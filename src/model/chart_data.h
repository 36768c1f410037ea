#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

// The figures behind a report's charts. Times are seconds.

namespace paceline {

enum class Activity { kData, kForward, kBackward, kCompute, kCommunication, kOptimizer, kCopy, kRest };
constexpr std::array kActivityNames = {"data",          "forward",   "backward", "compute",
                                       "communication", "optimizer", "copies",   "rest"};
constexpr const char* NameOf(Activity activity) { return kActivityNames[static_cast<size_t>(activity)]; }

struct Point {
  double x = 0;
  double y = 0;
};

struct Curve {
  std::string label;
  std::vector<Point> points;
  bool is_predicted = false;
};

// Where one rank's mean step goes; or a whole run's, where its ranks are not told apart.
struct Breakdown {
  std::string label;
  std::array<double, kActivityNames.size()> seconds{};
  double total = 0;
  bool is_blamed = false;
};

struct TimelineSpan {
  Activity activity = Activity::kCommunication;
  double start = 0;
  double seconds = 0;
  double bytes = 0;  // Of a bucket.
};

struct Lane {
  int rank = 0;
  std::string host;
  std::vector<TimelineSpan> spans;    // One after the other.
  std::vector<TimelineSpan> buckets;  // The moment at which each was ready; in a trace, its whole collective.
};

struct StepTimeline {
  std::optional<double> index;  // Absent where each rank shows a typical step of its own.
  double seconds = 0;
  std::vector<Lane> lanes;
  std::vector<TimelineSpan> transfers;  // Of the buckets, by the model.
};

struct Waterfall {
  std::string baseline;
  std::string other;
  double baseline_seconds = 0;
  double other_seconds = 0;
  std::vector<std::pair<std::string, double>> changes;  // They add up to the difference.
};

enum class Period { kStartup, kTraining, kEvaluation, kCheckpoint, kStall, kShutdown };
inline constexpr std::array kPeriodNames = {"start-up", "training", "evaluation", "checkpoint", "stall", "shutdown"};

// A part of a run's wall clock.
struct RunSpan {
  Period period = Period::kTraining;
  double start = 0;
  double seconds = 0;
  std::optional<double> step;
};

struct ChartData {
  std::string run;  // The one that the breakdowns and the timeline are of.
  std::vector<Breakdown> breakdowns;
  std::vector<Curve> histories;  // Step time by step.
  std::vector<RunSpan> spans;    // Later ones lie on top.
  std::vector<Curve> memory;     // Bytes by step.
  std::vector<Curve> scaling;    // Speed-up by ranks.
  double baseline_ranks = 1;
  std::optional<Waterfall> waterfall;
  std::optional<StepTimeline> timeline;
};

}  // namespace paceline
