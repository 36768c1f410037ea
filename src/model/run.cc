#include "model/run.h"

#include <algorithm>
#include <map>

namespace paceline {
namespace {

// Of several bars, the one that ran longest is the training loop.
bool TimesBetter(const RankSteps& a, const RankSteps& b) {
  return std::pair(a.clock, a.covered_seconds) > std::pair(b.clock, b.covered_seconds);
}

}  // namespace

std::vector<const Trace*> Run::Traces() const {
  std::vector<const Trace*> traces;
  for (const Fact<SharedTrace>& trace : facts.Of<SharedTrace>()) traces.push_back(trace.value.get());
  return traces;
}

bool Run::Trains() const {
  const auto trains = [](const RankSteps& steps) {
    // A bar that speaks of training shows that the job trains, even if it counts no steps.
    return steps.trains && (!steps.is_other_work || (steps.clock == StepClock::kBar && !steps.may_be_other_work));
  };
  return std::ranges::any_of(series, trains) || IsTimed() || !facts.Of<Profile>().empty() ||
         !facts.Of<SharedTrace>().empty() || facts.Has(EventKind::kBenchmarkPassed) ||
         facts.Has(EventKind::kTrainingDone);
}

bool Run::Failed() const {
  const auto has_pending = [](const Fact<SharedFlightRecord>& dump) { return dump.value->CountPending() > 0; };
  return !facts.Of<Call>().empty() || std::ranges::any_of(facts.Of<SharedFlightRecord>(), has_pending) ||
         std::ranges::any_of(facts.Of<Event>(), [](const Fact<Event>& event) { return IsFailure(event.value.kind); });
}

bool Run::SpansHosts() const {
  if (hosts) return *hosts > 1;
  // A run holds a link only where the user gave it.
  return !facts.Of<Link>().empty() || FindTransport(TransportKind::kSocket, true) != nullptr ||
         FindTransport(TransportKind::kRdma, true) != nullptr;
}

bool Run::UsesGpus() const {
  if (facts.Has(EventKind::kUsesCpu)) return false;
  return facts.Has(EventKind::kUsesGpu) || facts.Has(EventKind::kNcclActive) || facts.Find(kGpuModel) != nullptr ||
         !facts.Value("CUDA_VISIBLE_DEVICES").empty();
}

bool Run::HasGroup() const {
  return announced_size.value_or(2) > 1 &&
         (announced_size || facts.Has(EventKind::kGroupUp) || facts.Has(EventKind::kNcclActive) ||
          facts.Has(EventKind::kUnusedParametersWarning));
}

const Fact<Launch>* Run::launch() const { return facts.Of<Launch>().empty() ? nullptr : &facts.Of<Launch>().back(); }

const Fact<Transport>* Run::FindTransport(TransportKind kind, bool carries_data) const {
  for (const Fact<Transport>& transport : facts.Of<Transport>()) {
    if (transport.value.kind == kind && transport.value.carries_data == carries_data) return &transport;
  }
  return nullptr;
}

const RankSteps* Run::MainSteps() const {
  const RankSteps* best = nullptr;
  for (const RankSteps& timing : series) {
    if (timing.clock != StepClock::kNone && !timing.is_other_work && (best == nullptr || TimesBetter(timing, *best)))
      best = &timing;
  }
  return best;
}

std::vector<const RankSteps*> Run::StepsByRank() const {
  std::map<int, const RankSteps*> by_rank;
  for (const RankSteps& timing : series) {
    if (timing.scope.rank < 0 || timing.is_other_work) continue;
    const RankSteps*& best = by_rank[timing.scope.rank];
    if (best == nullptr || TimesBetter(timing, *best)) best = &timing;
  }
  std::vector<const RankSteps*> ordered;
  ordered.reserve(by_rank.size());
  for (const auto& [rank, timing] : by_rank) ordered.push_back(timing);
  return ordered;
}

}  // namespace paceline
