#pragma once

#include <optional>
#include <string>

namespace paceline {

constexpr double kDefaultThreshold = 0.1;

enum class GateResult { kPassed, kUndecided, kRegression, kFailedRun, kIncomparable };

// Whether run B of `compare` is slower than run A. Figures are shares of A's time: 0.3 is 1.3x as long.
struct Gate {
  GateResult result = GateResult::kIncomparable;
  double threshold = kDefaultThreshold;
  std::optional<double> slowdown;
  std::optional<double> low;  // Of the 95% interval. Absent where the input gives no single steps.
  std::optional<double> high;
  std::optional<double> steps_needed;  // Of each run, to decide.
  std::string summary;
  bool is_slower = false;  // Even if a run failed, which decides the result.
};

}  // namespace paceline
