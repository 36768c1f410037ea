#include "analysis/host_names.h"

#include <set>

#include "model/probe.h"
#include "model/watch.h"

namespace paceline {
namespace {

void Collect(const Facts& facts, std::set<std::string>& names) {
  for (const Scope* scope : facts.Scopes()) names.insert(scope->host);
  for (const Fact<Launch>& launch : facts.Of<Launch>()) names.insert(launch.value.master);
  for (const Fact<HostAlias>& alias : facts.Of<HostAlias>()) names.insert(alias.value.name);
  for (const Fact<Link>& link : facts.Of<Link>()) {
    if (!link.value.from_collective) names.insert({link.value.from, link.value.to});
  }
  for (const Fact<Event>* event :
       facts.All({EventKind::kNameNotResolved, EventKind::kStoreConnectRetry, EventKind::kStoreUnreachable,
                  EventKind::kConnectRetry, EventKind::kConnectFailed, EventKind::kGlooConnectFailed,
                  EventKind::kPeerClosed, EventKind::kPingFailed, EventKind::kPortUnreachable}))
    names.insert(event->value.subject);
  for (const Fact<SharedTrace>& trace : facts.Of<SharedTrace>()) names.insert(trace.value->host);
  for (const Fact<SharedWatch>& watch : facts.Of<SharedWatch>()) names.insert(watch.value->ranks[0].host);
  for (const Fact<SharedProbe>& probe : facts.Of<SharedProbe>()) {
    names.insert(probe.value->master);
    for (const ProbedHost& host : probe.value->hosts) names.insert(host.name);
  }
  for (const std::string_view key : {"MASTER_ADDR", "host", "hostname", "server", "node", "machine"})
    names.emplace(facts.Value(key));
}

}  // namespace

std::vector<std::string> HostNamesIn(const Study& study) {
  std::set<std::string> names;
  Collect(study.machine, names);
  for (const RunAnalysis& run : study.runs) {
    Collect(run.facts, names);
    if (run.outcome.first_failure) names.insert(run.outcome.first_failure->host);
    for (const RankSteps& timing : run.series) names.insert(timing.scope.host);
  }
  return {names.begin(), names.end()};
}

}  // namespace paceline
