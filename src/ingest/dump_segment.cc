#include "ingest/dump_segment.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/flight/flight_recorder.h"

namespace paceline {

Run ReadDumpSegment(ByteSource& source, const std::string& file, LimitsPassed& limits) {
  FlightRecord record = ReadFlightRecord(source, limits);
  static const Pattern named_rank(R"((?i)rank[-_]?(\d{1,6})(?:\D|$))");
  static const Pattern last_number(R"((?:^|\D)(\d{1,6})\D*$)");
  std::optional<int> rank = ParseInt(named_rank.Capture(BaseName(file)));
  if (!rank) rank = ParseInt(last_number.Capture(BaseName(file)));
  if (!rank)
    throw Error("it is a Flight Recorder's dump, but its name does not end in its rank, which nothing else gives");

  Run segment{.files = {file}, .is_cut = !limits.empty(), .ranks = {*rank}};
  const auto add = [&]<typename T>(T value, std::string text) {
    segment.facts.Of<T>().push_back({std::move(value), {.rank = *rank}, Basis::kMeasured, {file, 0, std::move(text)}});
  };
  int size = -1;
  for (auto& [name, group] : record.state.groups) {
    if (group.description != "default_pg" || group.members.empty()) continue;
    size = static_cast<int>(group.members.size());
    // Its size says as much, and a list of all ranks for each rank would take quadratic memory.
    if (name == kDefaultGroup) group.members = std::vector<int>();
  }
  add(Member{.group_size = size}, fmt::format("rank {}", *rank));
  add(Event{EventKind::kGroupUp}, "a dump");
  if (IsOneOf(record.state.backend, {"nccl", "gloo"}))
    add(Setting{SettingKind::kOption, std::string(kBackend), record.state.backend}, record.state.backend);
  if (!record.nccl_version.empty() && IsDigit(record.nccl_version[0]))
    add(Setting{SettingKind::kVersion, std::string(kNccl), record.nccl_version}, "NCCL " + record.nccl_version);
  const auto pending = static_cast<double>(record.CountPending());
  add(std::make_shared<const FlightRecord>(std::move(record)),
      pending == 0 ? "nothing is pending" : (segment.is_cut ? "over " : "") + Plural(pending, "pending call"));
  return segment;
}

}  // namespace paceline
