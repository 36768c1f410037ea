#include "runtime/exchange_trial.h"

#include <cmath>
#include <vector>

#include "base/statistics.h"

namespace paceline {

int PairsToShow(double predicted_gain) { return predicted_gain >= 0.3 ? kFewestPairs : predicted_gain >= 0.1 ? 4 : 8; }

TrialResult CompareTurns(std::span<const double> round_seconds) {
  constexpr double kErrorOfMedian = 1.253 * 1.483;  // Over the median deviation, for normal noise.
  std::vector<double> gains;
  for (size_t first = 0; first + 1 < round_seconds.size(); first += 2) {
    const double rise = std::log(round_seconds[first + 1] / round_seconds[first]);
    gains.push_back(Trial::IsCandidatesTurn(static_cast<int>(first)) ? rise : -rise);
  }
  const double gain = Median(gains);
  for (double& each : gains) each = std::abs(each - gain);
  return {gain, kErrorOfMedian * Median(gains) / std::sqrt(static_cast<double>(gains.size()))};
}

}  // namespace paceline
