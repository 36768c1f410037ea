// Gathers what is known of the first failure: its exception, its ranks and the lines that show it.

#include <algorithm>
#include <csignal>

#include "analysis/ending/first_failure.h"

namespace paceline {
namespace {

using enum EventKind;

// A local rank is a rank only on the first host.
int RankOf(Mark mark, const Run& run) {
  if (mark->scope.rank >= 0) return mark->scope.rank;
  return run.SpansHosts() || mark->scope.task >= 0 ? -1 : mark->value.expected;
}

// Those that the launcher names by their rank in the job, or else by their local rank.
std::set<int> RanksOfExits(const Marks& marks, const Run& run) {
  std::set<int> ranks;
  std::set<int> local_ranks;
  for (const Mark mark : marks) (mark->scope.rank >= 0 ? ranks : local_ranks).insert(RankOf(mark, run));
  local_ranks.erase(-1);
  return ranks.empty() ? local_ranks : ranks;
}

std::set<int> AddException(Mark first, const Run& run, const EndingSigns& signs, Failure& failure) {
  std::set<int> ranks;
  Mark fullest = first;
  // Ranks that write at once garble each other's lines, so one of them may have the whole message.
  for (const Marks* list : {&signs.fatal_errors, &signs.printed_errors, &signs.helper_errors, &signs.backend_errors}) {
    for (const Mark other : *list) {
      if (other->value.subject != first->value.subject ||
          other->value.traceback->origin != first->value.traceback->origin)
        continue;
      const std::string& message = other->value.detail;
      const bool is_same = fullest->value.detail.empty() || other->source == first->source;
      if (is_same && message.size() > fullest->value.detail.size()) fullest = other;
      const bool is_victim =
          first->value.traceback->origin == ExceptionOrigin::kBackend && message != first->value.detail;
      if (!is_victim &&
          other->value.traceback->unwinding >= std::min(first->value.traceback->unwinding, Unwinding::kToTheTop))
        ranks.insert(RankOf(other, run));
    }
  }
  ranks.insert(RankOf(first, run));
  ranks.erase(-1);
  if (IsLaunchersError(first)) ranks.clear();
  const Traceback& traceback = *(first->value.traceback->frame.empty() ? fullest : first)->value.traceback;
  failure.type = fullest->value.subject;
  failure.message = fullest->value.detail;
  failure.cause = traceback.cause;
  failure.frame = traceback.frame;
  failure.evidence.push_back(fullest->source);
  if (traceback.frame_source) failure.evidence.push_back(*traceback.frame_source);
  return ranks;
}

std::set<int> AddSignal(Mark first, const Marks& alike, const Run& run, Failure& failure) {
  failure.signal = SignalOf(first);
  if (first->value.kind == kSignalled) failure.process = first->value.subject;
  // A signal to the launcher reaches every rank.
  const bool hit_job = failure.signal != SIGKILL && failure.IsFromOutside() && first->value.kind != kRankExited;
  Marks same = alike;
  std::erase_if(same, [&](Mark mark) { return hit_job || failure.signal == 0 || SignalOf(mark) != failure.signal; });
  // srun reports the tasks that it kills afterwards in the same words.
  std::erase_if(
      same, [&](Mark mark) { return mark != first && mark->value.kind == kCommandExited && failure.IsFromOutside(); });
  for (const Mark mark : same) {
    if (failure.host.empty()) failure.host = mark->scope.host;
    if (mark->value.kind == kCrashed && failure.frame.empty() && !mark->value.detail.empty()) {
      failure.frame = mark->value.detail;
      failure.evidence.push_back(mark->source);
    }
    if (mark->scope.rank >= 0 && failure.evidence.size() < 3) failure.evidence.push_back(mark->source);
  }
  return RanksOfExits(same, run);
}

}  // namespace

Failure Describe(const FirstFailure& first, const Run& run, const Timeline& timeline, const EndingSigns& signs) {
  Failure failure{.kind = first.kind, .host = first.mark->scope.host, .is_certain = first.is_certain};
  if (first.mark != first.exception) failure.evidence.push_back(first.mark->source);
  Marks exits = signs.exits;
  std::erase_if(exits, [](Mark exit) { return exit->value.kind == kLauncherGaveUp; });
  // An uncaught C++ exception ends in abort().
  if (exits.empty() && signs.timeouts.empty())
    std::ranges::copy_if(signs.aborts, std::back_inserter(exits),
                         [](Mark abort) { return abort->value.kind != kCrashed; });
  const Mark exit = first.kind == FailureKind::kExit && first.mark->value.kind != kLauncherGaveUp
                        ? first.mark
                        : timeline.Earliest(exits);
  std::erase_if(exits, [](Mark other) { return other->value.kind == kCommandExited; });

  std::set<int> ranks;
  if (first.exception != nullptr) ranks = AddException(first.exception, run, signs, failure);
  if (first.kind == FailureKind::kCrash) {
    ranks = AddSignal(first.mark, SignalOf(first.mark) == SIGABRT ? signs.aborts : signs.crashes, run, failure);
  } else if (failure.IsFromOutside()) {
    ranks = AddSignal(first.kill, signs.kills, run, failure);
    failure.evidence.push_back(first.kill->source);
    if (first.kind == FailureKind::kPreemption || first.kind == FailureKind::kCancellation)
      failure.message = first.mark->value.detail;
  } else if (first.kind == FailureKind::kHang || first.kind == FailureKind::kHeartbeat) {
    for (const Mark timeout : signs.timeouts) {
      if (timeout->value.kind == first.mark->value.kind && timeout->scope.rank >= 0) ranks.insert(timeout->scope.rank);
    }
  } else if (ranks.empty() && (signs.backend_errors.empty() || first.kind == FailureKind::kExit)) {
    // Old tracebacks name no rank, but the launcher says which processes failed.
    ranks = RanksOfExits(signs.backend_errors.empty() ? exits : Marks{first.mark}, run);
  }
  failure.ranks.assign(ranks.begin(), ranks.end());
  const bool has_rank_ended = !ranks.empty() || run.facts.Has(kRankExited);
  const bool saw_peers = !signs.backend_errors.empty() || !signs.lost_peers.empty() || !signs.timeouts.empty();
  failure.left_peers = run.world_size != 1 && (saw_peers || has_rank_ended) &&
                       (failure.IsOwn() || failure.signal == SIGKILL || saw_peers);
  if (exit != nullptr && failure.signal == 0 && !failure.IsFromOutside()) {
    failure.exit_status = exit->value.number;
    failure.evidence.push_back(exit->source);
  }
  return failure;
}

}  // namespace paceline
