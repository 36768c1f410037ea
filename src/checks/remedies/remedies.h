#pragma once

#include <vector>

#include "analysis/study.h"
#include "model/tuning.h"

// The settings that should speed up a recorded run. The checks write their advice from these, and `paceline tune`
// tries them. A loss that is too small to be a finding may still have a remedy.

namespace paceline {

// Those that keep the mathematics come first, each kind in the order of its gain.
std::vector<Remedy> RemediesFor(const Study& study, const RunAnalysis& run);

// The best one for a wait for data, or an edit where no setting can help.
Remedy RemedyForWait(const RunAnalysis& run, const DataWait& wait);
// For a rank whose threads and workers queue for its CPUs.
Remedy RemedyForQueue(const CpuUse& rank);

void AddLoaderRemedies(const RunAnalysis& run, std::vector<Remedy>& out);
void AddCpuRemedies(const RunAnalysis& run, std::vector<Remedy>& out);
void AddExchangeRemedies(const Study& study, const RunAnalysis& run, std::vector<Remedy>& out);

inline TunedSettings Set(const Tunable& tunable, double count) {
  return {{tunable.name, std::to_string(static_cast<int>(std::clamp<double>(count, tunable.least, tunable.most)))}};
}

inline TunedSettings SwitchOn(std::initializer_list<Tunable> tunables) {
  TunedSettings settings;
  for (const Tunable& tunable : tunables) settings[tunable.name] = "true";
  return settings;
}

}  // namespace paceline
