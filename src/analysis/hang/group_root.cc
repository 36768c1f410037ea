#include "analysis/hang/group_root.h"

#include <algorithm>
#include <set>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kMostWaiters = 1024;
constexpr int kLargestStride = 1024;

struct Waiter {
  int rank;
  int distance;  // From the awaited member, in places of their group.

  auto operator<=>(const Waiter&) const = default;
};

// A group's ranks are evenly spaced. The spacing is the one that makes the waiters agree on the fewest roots.
MissingRoots InferRoots(const std::set<Waiter>& waiters) {
  std::set<int> best;
  bool is_tied = false;
  for (int stride = 1; stride <= kLargestStride; ++stride) {
    std::set<int> roots;
    for (const auto& [rank, distance] : waiters)
      roots.insert(static_cast<int>(std::max<int64_t>(-1, rank - int64_t{stride} * distance)));
    if (*roots.begin() < 0) break;
    if (!best.empty() && roots.size() > best.size()) continue;
    is_tied = roots.size() == best.size();
    best = std::move(roots);
  }
  if (is_tied) return {};
  const bool is_confirmed = best.size() < waiters.size() || best == std::set{0};
  // One that waits itself, in another group, is no root of the hang.
  for (const Waiter& waiter : waiters) best.erase(waiter.rank);
  return {{best.begin(), best.end()}, is_confirmed};
}

}  // namespace

MissingRoots FindMissingRoots(const RunAnalysis& run) {
  static const Pattern group_in_key(R"((\w+)//cuda/)");
  std::set<Waiter> waiters;
  std::set<int> of_default_group;
  for (const Fact<Event>* report : run.facts.All({EventKind::kGroupRootMissing})) {
    const Event& event = report->value;
    const int awaited = Contains(event.subject, ":") ? ParseInt(Before(event.subject, ":")).value_or(0) : 0;
    const std::string_view group = group_in_key.Capture(event.detail);
    const bool is_placed = report->scope.rank >= 0 && event.number > awaited;
    const bool may_be_default = group.empty() && run.parallelism.strategy != Strategy::kModelParallel;
    if (group == kDefaultGroup || (is_placed ? report->scope.rank == event.number : may_be_default)) {
      of_default_group.insert(awaited);
    }
    if (is_placed && waiters.size() < kMostWaiters) waiters.insert({report->scope.rank, event.number - awaited});
  }
  const auto is_of_default = [&](const Waiter& waiter) {
    return of_default_group.contains(waiter.rank - waiter.distance);
  };
  if (!std::ranges::all_of(waiters, is_of_default)) return InferRoots(waiters);
  for (const Waiter& waiter : waiters) of_default_group.erase(waiter.rank);
  return {{of_default_group.begin(), of_default_group.end()}, true};
}

}  // namespace paceline
