#include "ingest/segment_room.h"

#include <algorithm>
#include <functional>
#include <string>

namespace paceline {
namespace {

constexpr size_t kMostRanks = 1 << 16;

struct Allowance {
  size_t shared;
  size_t for_each_process;

  size_t For(size_t processes) const { return shared + for_each_process * processes; }
  void NoteIn(LimitsPassed& passed, const std::string& things) const {
    passed.Note("a run of", shared, things + " plus " + std::to_string(for_each_process) + " for each process");
  }
};

constexpr Allowance kFacts{30'000, 12};  // NCCL's start-up gives about ten for each process.
constexpr Allowance kVitalFacts{30'000, 4};
constexpr Allowance kSeries{2048, 2};  // Training and validation.

// The first series keep the most samples.
size_t SamplesOf(size_t series) { return series < 16 ? 2048 : series < 2048 ? 64 : 16; }

// NCCL gives a process a rank in each of its groups, so its pid comes first.
size_t ProcessOf(const Scope& scope) {
  const size_t host = std::hash<std::string>()(scope.host);
  if (scope.pid >= 0) return host + 2 * static_cast<size_t>(scope.pid);
  return host + 2 * static_cast<size_t>(scope.rank >= 0 ? scope.rank : scope.task) + 1;
}

}  // namespace

bool SegmentRoom::Admit(const Scope& scope, LimitsPassed& passed) {
  // A line may name its process only by pid.
  const bool is_new_pid = scope.pid >= 0 && !processes_.contains(ProcessOf(scope));
  if (scope.rank >= static_cast<int>(kMostRanks) || (is_new_pid && pids_ == kMostRanks)) {
    passed.Note("a job of", kMostRanks, "ranks");
    return false;
  }
  pids_ += is_new_pid;
  if (is_new_pid || (processes_.size() < kMostRanks && std::max(scope.rank, scope.task) >= 0))
    processes_.insert(ProcessOf(scope));
  return true;
}

bool SegmentRoom::TakeFact(const Scope& scope, bool vital, LimitsPassed& passed) {
  if (!Admit(scope, passed)) return false;
  const size_t most = kFacts.For(processes_.size()) + (vital ? kVitalFacts.For(processes_.size()) : 0);
  if (facts_ >= most) {
    kFacts.NoteIn(passed, "distinct facts");
    return false;
  }
  ++facts_;
  return true;
}

std::optional<size_t> SegmentRoom::TakeSeries(const Scope& scope, LimitsPassed& passed) {
  if (!Admit(scope, passed)) return std::nullopt;
  if (series_ >= kSeries.For(processes_.size())) {
    kSeries.NoteIn(passed, "progress loops");
    return std::nullopt;
  }
  return SamplesOf(series_++);
}

}  // namespace paceline
