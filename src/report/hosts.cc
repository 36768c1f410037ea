#include "report/hosts.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/python_frames.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kMostPlaces = 8;
constexpr size_t kMostFrames = 6;
constexpr size_t kMostNamed = 8;

// The items that are alike, in the order of their first.
template <typename T, typename Key>
std::vector<std::vector<const T*>> GroupBy(const std::vector<T>& items, Key key) {
  std::vector<std::vector<const T*>> groups;
  for (const T& item : items) {
    const auto group = std::ranges::find_if(groups, [&](const auto& known) { return key(*known[0]) == key(item); });
    group == groups.end() ? groups.push_back({&item}) : group->push_back(&item);
  }
  return groups;
}

template <typename T, typename Name>
std::string List(const std::vector<const T*>& items, Name name) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(items.size(), kMostNamed); ++i) names.push_back(name(*items[i]));
  return Join(names, ", ") + (items.size() > kMostNamed ? fmt::format(" and {} more", items.size() - kMostNamed) : "");
}

std::string HostName(const HostSummary& host) { return host.name; }

std::string DescribeSoftware(const HostSummary& host) {
  std::vector<std::string> parts;
  for (const auto& gpus : GroupBy(host.gpus, [](const std::string& name) { return name; }))
    parts.push_back(fmt::format("{} x {}", gpus.size(), *gpus[0]));
  if (!host.farthest_gpu_path.empty()) parts.push_back("joined by " + host.farthest_gpu_path + " at worst");
  for (const auto& [name, version] : host.versions) parts.push_back(fmt::format("{} {}", name, version));
  return Join(parts, ", ");
}

}  // namespace

void WriteHosts(const Report& report, Page& page) {
  if (report.hosts.empty()) return;
  Rows rows = {{"host", "address", "NCCL picks", "gloo picks", "CPUs", "/dev/shm"}};
  const auto picks = [](const std::vector<std::string>& names) { return names.empty() ? "none" : Join(names, ","); };
  for (const HostSummary& host : report.hosts) {
    if (host.cpus > 0)
      rows.push_back({host.name, host.address, picks(host.nccl_interfaces), picks(host.gloo_interfaces),
                      fmt::format("{:.3g}", host.cpus), host.shm_bytes ? FormatBytes(*host.shm_bytes) : ""});
  }
  if (rows.size() == 1) return;
  page.Section("Hosts");
  page.Table(std::move(rows), 4);
  const auto groups = GroupBy(report.hosts, DescribeSoftware);
  for (const std::vector<const HostSummary*>& alike : groups) {
    if (const std::string text = DescribeSoftware(*alike[0]); !text.empty())
      page.Paragraph(fmt::format("{}: {}.", List(alike, HostName), text), 2, Style::kDim);
  }
}

void WriteExports(const Report& report, Page& page) {
  const auto groups = GroupBy(report.hosts, [](const HostSummary& host) { return host.exports; });
  for (const std::vector<const HostSummary*>& alike : groups) {
    if (alike[0]->exports.empty()) continue;
    page.Section("To set on " + (groups.size() == 1 && alike.size() > 1 ? "every host" : List(alike, HostName)));
    page.Commands(alike[0]->exports, 2);
  }
}

void WritePlaces(const Report& report, Page& page) {
  if (report.places.empty()) return;
  auto groups = GroupBy(report.places, [](const RankPlace& place) { return std::tie(place.account, place.stack); });
  std::ranges::stable_sort(groups, {}, [](const auto& group) { return group[0]->state == "waiting"; });
  page.Section("Where each rank stands", "innermost frame first");
  for (size_t i = 0; i < std::min(groups.size(), kMostPlaces); ++i) {
    const RankPlace& first = *groups[i][0];
    const std::string ranks = List(groups[i], [](const RankPlace& place) { return std::to_string(place.rank); });
    page.Paragraph(groups[i].size() > 1 ? fmt::format("Each of ranks {} {}.", ranks, first.account)
                   : first.pid > 0
                       ? fmt::format("Rank {} ({}, pid {}) {}.", ranks, first.host, first.pid, first.account)
                       : fmt::format("Rank {} {}.", ranks, first.account),
                   2);
    std::vector<std::string> frames;
    for (const std::string& frame : first.stack) {
      if (frames.size() < kMostFrames && (frames.empty() || IsUsersFrame(frame)))
        frames.emplace_back(Contains(frame, "-packages/") ? After(frame, "-packages/") : frame);
    }
    page.Listing(frames, 6);
  }
  if (groups.size() > kMostPlaces) page.Paragraph("and more, in --json", 2, Style::kDim);
}

}  // namespace paceline
