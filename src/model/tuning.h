#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/advice.h"
#include "model/tunables.h"

namespace paceline {

// The value of an interface in a remedy, which leaves the choice to whoever knows every host's networks.
constexpr const char* kAnotherNetwork = "another";

// What should make a job faster.
struct Remedy {
  TunedSettings change;        // Empty where only the user can make it.
  std::optional<double> gain;  // The share of the step that it should win back.
  Advice advice;               // For a report, where a finding gives it.

  bool ChangesNumerics() const { return EffectOf(change) == Effect::kLossy; }
};

enum class TrialVerdict {
  kBaseline,
  kWon,
  kRepeat,  // Of earlier settings, to tell a gain from noise.
  kNotFaster,
  kMovedLosses,
  kLost,  // It crashed, hung or was stopped.
};

struct TuningTrial {
  int number = 0;
  TunedSettings settings;
  std::optional<double> step_seconds;
  TrialVerdict result = TrialVerdict::kLost;
  bool is_kept = false;  // It won, and the winner builds on it.
  std::string remark;
};

struct Tuning {
  TunedSettings settings;
  double speedup = 1;
  bool is_confirmed = false;  // By another pair of trials.
  std::string summary;
  std::vector<TuningTrial> trials;  // In the order in which they ran.
  std::vector<std::string> notes;
  std::vector<Remedy> edits;
};

}  // namespace paceline
