#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/interface_plan.h"
#include "checks/check.h"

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

  const std::vector<HostPlan>& plans() const { return plans_; }
  // Those of the library that the job is most likely to use come first.
  std::vector<FaultyChoice> With(Fault fault) const;
  // A cause, a suspect or harmless, by how likely the job is to use that library. It cites them and gives the settings.
  FindingBuilder Add(const std::vector<FaultyChoice>& faults, bool decides, std::string headline, std::string summary,
                     Findings& out) const;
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
// Blames the ranks that the host with this index would run.
void BlameHost(const Probe& probe, int index, FindingBuilder& finding);
// The first host, if it did not meet the others for one of these reasons.
const ProbedHost* FailedToMeet(const Probe& probe, std::initializer_list<Contact> reasons);

}  // namespace paceline
