#include "checks/remedies/remedies.h"

#include <algorithm>

namespace paceline {

std::vector<Remedy> RemediesFor(const Study& study, const RunAnalysis& run) {
  static constexpr double kSmallestGain = 0.04;  // A short trial could not tell less from noise.
  std::vector<Remedy> remedies;
  if (RecordingsOf(run).empty() || !(run.seconds[Phase::kStep] > 0)) return remedies;
  AddLoaderRemedies(run, remedies);
  AddCpuRemedies(run, remedies);
  AddExchangeRemedies(study, run, remedies);
  std::erase_if(remedies, [](const Remedy& remedy) {
    return remedy.change.empty() || !(remedy.gain.value_or(kSmallestGain) >= kSmallestGain);
  });
  std::ranges::stable_sort(
      remedies, {}, [](const Remedy& remedy) { return std::pair(remedy.ChangesNumerics(), -remedy.gain.value_or(0)); });
  return remedies;
}

}  // namespace paceline
