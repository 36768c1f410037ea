#include "ingest/flight_jobs.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "ingest/derive.h"
#include "ingest/file_hints.h"

namespace paceline {
namespace {

std::string StemOf(const Run& run) {
  static const Pattern digits(R"(\d+)");
  return digits.ReplaceAll(BaseName(run.files[0]), "#");
}

}  // namespace

Run SegmentOfDump(FlightRecord record, const std::string& file) {
  static const Pattern named_rank(R"((?i)rank[-_]?(\d{1,6})(?:\D|$))");
  static const Pattern last_number(R"((?:^|\D)(\d{1,6})\D*$)");
  std::optional<int> rank = ParseInt(named_rank.Capture(BaseName(file)));
  if (!rank) rank = ParseInt(last_number.Capture(BaseName(file)));
  if (!rank)
    throw Error("it is a Flight Recorder's dump, but its name does not end in its rank, which nothing else gives");

  Run segment{.files = {file}, .ranks = {*rank}};
  const auto add = [&]<typename T>(T value, std::string text) {
    segment.facts.Of<T>().push_back({std::move(value), {.rank = *rank}, Basis::kMeasured, {file, 0, std::move(text)}});
  };
  int size = -1;
  for (const auto& [name, group] : record.groups) {
    if (group.description == "default_pg" && !group.ranks.empty()) size = static_cast<int>(group.ranks.size());
  }
  add(Member{.group_size = size}, fmt::format("rank {}", *rank));
  add(Event{EventKind::kGroupUp}, "a dump");
  if (IsOneOf(record.backend, {"nccl", "gloo"}))
    add(Setting{SettingKind::kOption, std::string(kBackend), record.backend}, record.backend);
  if (!record.nccl_version.empty() && IsDigit(record.nccl_version[0]))
    add(Setting{SettingKind::kVersion, std::string(kNccl), record.nccl_version}, "NCCL " + record.nccl_version);
  const auto pending = static_cast<double>(std::ranges::count_if(record.entries, &FlightEntry::is_pending));
  add(std::make_shared<const FlightRecord>(std::move(record)),
      pending == 0 ? "nothing is pending" : Plural(pending, "pending call"));
  return segment;
}

std::vector<Run> GroupDumps(std::vector<Run> segments, std::vector<std::string>& decisions) {
  std::vector<Run> jobs;
  for (Run& segment : segments) {
    const int rank = *segment.ranks.begin();
    const std::string stem = StemOf(segment);
    Run* job = nullptr;
    for (Run& known : jobs) {
      if (StemOf(known) != stem) continue;
      if (!known.ranks.contains(rank) && (job == nullptr || InOneFolder(known.files[0], segment.files[0])))
        job = &known;
    }
    if (job == nullptr) {
      if (!jobs.empty())
        decisions.push_back(
            fmt::format("{} begins the dumps of another job than {}.", segment.files[0], jobs.back().files[0]));
      jobs.push_back(std::move(segment));
      continue;
    }
    job->files.push_back(segment.files[0]);
    job->ranks.insert(rank);
    job->facts.Append(segment.facts);
  }
  for (Run& job : jobs) Derive(job);
  return jobs;
}

}  // namespace paceline
