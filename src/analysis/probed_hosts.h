#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/interface_plan.h"
#include "model/report.h"

namespace paceline {

// A library's choice on one host.
struct FaultyChoice {
  const ProbedHost& host;
  Library library;
  const Choice& choice;
};

// A probe with its hosts' plans.
class ProbedHosts {
 public:
  explicit ProbedHosts(const Probe& probe) : probe_(probe), plans_(PlanInterfaces(probe)) {}

  const Probe& probe() const { return probe_; }
  const std::vector<HostPlan>& plans() const { return plans_; }
  // Those of the library that the job is most likely to use come first.
  std::vector<FaultyChoice> With(Fault fault) const;
  // For all hosts at once, or host by host under comments.
  std::vector<std::string> Exports() const;
  std::vector<HostSummary> Summaries() const;

 private:
  const Probe& probe_;
  std::vector<HostPlan> plans_;
};

// `host1`, `host1 and host2`, `host1, host2 and 5 more`
std::string NameHosts(std::vector<std::string> names);
std::string NameHosts(const std::vector<FaultyChoice>& faults);
// The first host, if it did not join the others for one of these reasons.
const ProbedHost* FailedToJoin(const Probe& probe, std::initializer_list<Contact> reasons);

}  // namespace paceline
