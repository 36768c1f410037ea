#pragma once

#include <functional>
#include <memory>

#include "base/error.h"
#include "tune/measured_trial.h"
#include "tune/options.h"

namespace paceline {

// Ends the search at once. Its text completes "tuning stopped, since ...".
class TuningStopped : public Error {
 public:
  using Error::Error;
};

// What the search needs of the hosts.
struct Hosts {
  // Throws Error if the trial is lost, and TuningStopped.
  std::function<std::shared_ptr<MeasuredTrial>(const TrialOrder&, const TunedSettings& best)> run;
  std::function<bool(int trials)> has_time_for;
  std::vector<std::string> other_networks;  // That all hosts are on, and the job does not use.
  bool allows_lossy = false;
};

// Tries the remedies of the best trial so far, until it has none left. Returns that trial's report, with the tuning.
// docs/tune.md gives the rules.
Report Search(const std::shared_ptr<MeasuredTrial>& baseline, const Hosts& hosts,
              const std::function<void(const std::string&)>& tell);

}  // namespace paceline
