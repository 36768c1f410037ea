#pragma once

#include <map>
#include <string>

#include "model/tunables.h"

namespace paceline {

// What each host ends with.
struct TuneResult {
  TunedSettings settings;
  double speedup = 0;                      // 0 if it is not known.
  std::map<std::string, std::string> job;  // See MeasuredTrial.
  std::string text;                        // The report.
  std::string json;
  std::string failure;  // Why there is no report.
};

}  // namespace paceline
