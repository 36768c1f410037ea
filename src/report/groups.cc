#include "report/groups.h"

#include "base/units.h"

namespace paceline {

void WriteGroups(const RunSummary& run, Page& page) {
  if (run.groups.empty()) return;
  const bool is_timed = run.groups[0].exposed_seconds.has_value();
  Rows rows = {
      {"for", "operation", "ranks", "calls", "size", run.link_bytes ? "on link" : "", is_timed ? "waits" : ""}};
  for (const GroupTraffic& group : run.groups) {
    rows.push_back({NameOf(group.purpose), group.operation, std::to_string(group.group.count),
                    FormatNumber(group.calls), FormatBytes(group.bytes),
                    run.link_bytes ? FormatBytes(group.link_bytes) : "",
                    is_timed ? FormatSeconds(*group.exposed_seconds) : ""});
  }
  page.Section("Collectives in a step", run.parallelism.name);
  page.Table(std::move(rows), 2);
}

}  // namespace paceline
