// Which failure came first. A root is a failure that needs no other to explain it: an error of the script, a crash, a
// kill, a known error or a timeout. Lost peers, aborts and bare exits count only where there is no root.

#include "analysis/ending/first_failure.h"

#include <algorithm>
#include <csignal>

#include "base/text.h"

namespace paceline {
namespace {

using enum EventKind;

template <typename Predicate>
Marks Filter(Marks marks, Predicate wanted) {
  std::erase_if(marks, [&](Mark mark) { return !wanted(mark); });
  return marks;
}

Marks OfKind(const Marks& marks, EventKind kind) {
  return Filter(marks, [&](Mark mark) { return mark->value.kind == kind; });
}

FailureKind KindOfKill(Mark kill) {
  switch (kill->value.kind) {
    case kStepCancelled:
    case kCancelled: return FailureKind::kCancellation;
    case kTimeLimit: return FailureKind::kTimeLimit;
    case kHostOutOfMemory: return FailureKind::kHostMemory;
    case kPreempted: return FailureKind::kPreemption;
    case kNodeFailed: return FailureKind::kNodeFailure;
    default: return FailureKind::kSignal;
  }
}

class Search {
 public:
  Search(const Run& run, const Timeline& timeline, const EndingSigns& signs)
      : run_(run),
        timeline_(timeline),
        signs_(signs),
        exit_(timeline.Earliest(
            {timeline.Earliest(signs.exits), timeline.Earliest(signs.aborts), timeline.Earliest(signs.crashes)})),
        rank_failed_(!OfKind(signs.exits, kRankExited).empty() || !signs.aborts.empty() || !signs.crashes.empty()),
        backend_error_(timeline.Earliest(signs.backend_errors)),
        timeout_(timeline.Earliest(signs.timeouts)),
        kill_(FindKill()),
        known_(FindKnownError()) {}

  FirstFailure Find() const {
    const Mark crash = timeline_.Earliest(signs_.crashes);
    const Mark root = timeline_.Earliest({crash, kill_, known_, timeout_});
    if (const Mark error = FindError(root)) return FromError(error, true);
    const Mark own = known_ == nullptr ? FindOwnNcclError() : nullptr;
    if (own != nullptr && (root == nullptr || timeline_.Precedes(own, root))) return FromError(own, true);
    if (root == nullptr) return FindWithoutRoot();
    if (root == crash) return {FailureKind::kCrash, crash};
    if (root == kill_) return {.kind = KindOfKill(ReasonForKill()), .mark = ReasonForKill(), .kill = kill_};
    if (root == known_) return FromKnownError(known_);
    return {.kind = root->value.kind == kHeartbeatLost ? FailureKind::kHeartbeat : FailureKind::kHang,
            .mark = root,
            .exception = backend_error_,
            .kill = root->value.kind == kEndedForHang ? root : nullptr};
  }

 private:
  // A script may echo its closing words after a failure too.
  bool FinishedBefore(Mark mark) const {
    if (signs_.finish == nullptr) return false;
    const bool only_agent_failed = backend_error_ != nullptr && IsLaunchersError(backend_error_) && run_.Trains();
    return signs_.finish->value.kind != kSaysDone || exit_ == nullptr || only_agent_failed ||
           timeline_.Precedes(signs_.finish, mark);
  }

  // Standard output and standard error, in files of their own, do not show which line came first.
  bool TrainsElsewhere(Mark mark) const {
    const RankSteps* steps = run_.MainSteps();
    return steps != nullptr && steps->source.file != mark->source.file;
  }

  bool IsConsequence(Mark kill) const {
    const Event& event = kill->value;
    if (event.kind >= kCancelled)
      return event.kind == kCancelled && signs_.finish != nullptr && signs_.finish->value.kind == kExitedWell;
    const bool is_sigkill = SignalOf(kill) == SIGKILL;
    // Its peers may complain, and even exit, before its launcher notices.
    if (is_sigkill && event.kind != kCommandExited) return false;
    if (exit_ != nullptr && timeline_.Precedes(exit_, kill)) return true;
    if (is_sigkill) return false;
    if (backend_error_ != nullptr && timeline_.Precedes(backend_error_, kill) && event.kind != kRankExited) return true;
    // When the job is done, its script ends the monitors that it started.
    const bool may_be_helper = event.kind == kCommandExited || event.kind == kStepCancelled;
    return may_be_helper && signs_.finish != nullptr &&
           (signs_.finish->value.kind != kSaysDone || !timeline_.Precedes(kill, signs_.finish));
  }

  Mark FindKill() const {
    return timeline_.Earliest(Filter(signs_.kills, [&](Mark kill) { return !IsConsequence(kill); }));
  }

  // The scheduler may give its reason after the signal has done its work.
  Mark ReasonForKill() const {
    const auto find = [&](EventKind kind) { return timeline_.Earliest(OfKind(signs_.kills, kind)); };
    if (SignalOf(kill_) == SIGKILL && find(kHostOutOfMemory) != nullptr) return find(kHostOutOfMemory);
    if (SignalOf(kill_) == SIGKILL && kill_->value.kind != kCommandExited) return kill_;
    for (const EventKind kind : {kNodeFailed, kTimeLimit, kPreempted, kHostOutOfMemory, kCancelled, kStepCancelled}) {
      if (const Mark reason = find(kind)) return reason;
    }
    return kill_;
  }

  Mark ExceptionAround(Mark message) const {
    for (const Marks* list :
         {&signs_.fatal_errors, &signs_.backend_errors, &signs_.helper_errors, &signs_.printed_errors}) {
      const auto found = std::ranges::find_if(*list, [&](Mark exception) { return IsPartOf(message, exception); });
      if (found != list->end()) return *found;
    }
    return nullptr;
  }

  Mark FindKnownError() const {
    const Mark known = timeline_.Earliest(signs_.known_errors);
    if (known == nullptr || rank_failed_ || timeout_ != nullptr) return known;
    if (FinishedBefore(known)) return nullptr;
    const bool may_be_outlived =
        kill_ != nullptr && exit_ == nullptr && backend_error_ == nullptr && TrainsElsewhere(known);
    return may_be_outlived ? nullptr : known;
  }

  // A rank whose collective was aborted goes on with garbage.
  bool FollowsTimeout(Mark error) const {
    return timeout_ != nullptr && timeline_.Precedes(timeout_, error) &&
           std::ranges::any_of(signs_.timeouts, [&](Mark timeout) {
             return error->scope.rank < 0 || timeout->scope.rank == error->scope.rank;
           });
  }

  // torchrun lists the first failure last.
  Mark EarliestError(const Marks& errors) const {
    const Mark earliest = timeline_.Earliest(errors);
    if (earliest == nullptr || earliest->value.traceback->unwinding != Unwinding::kSummarized) return earliest;
    const Mark first_exit =
        timeline_.Earliest(Filter(OfKind(signs_.exits, kRankExited), [](Mark exit) { return exit->scope.rank >= 0; }));
    const auto own = std::ranges::find_if(
        errors, [&](Mark error) { return first_exit != nullptr && error->scope.rank == first_exit->scope.rank; });
    return own == errors.end() ? earliest : *own;
  }

  Mark FindError(Mark root) const {
    // A console script's traceback, beside a job that ran on, is most often that of another tool.
    const bool ran_on = exit_ == nullptr && (kill_ != nullptr || signs_.finish != nullptr);
    // A batch script may go on to its next command, which fails for want of the first one's results.
    const Mark gave_up = timeline_.Earliest(OfKind(signs_.exits, kLauncherGaveUp));
    const Mark command_exit = timeline_.Earliest(OfKind(signs_.exits, kCommandExited));
    Mark error = EarliestError(Filter(signs_.fatal_errors, [&](Mark fatal) {
      const Traceback& traceback = *fatal->value.traceback;
      if (gave_up != nullptr && command_exit != nullptr && LiesAbove(gave_up->source, command_exit->source) &&
          LiesAbove(command_exit->source, fatal->source) && traceback.unwinding < Unwinding::kSummarized)
        return false;
      return !ran_on || traceback.unwinding >= Unwinding::kSummarized || !traceback.frame.empty() ||
             !TrainsElsewhere(fatal);
    }));
    if (error == nullptr) {
      error = timeline_.Earliest(signs_.printed_errors);
      if (error == nullptr) return nullptr;
      const bool has_exited = exit_ != nullptr && (root == nullptr || timeline_.Precedes(exit_, root));
      const bool is_last_word = root == nullptr && !TrainsElsewhere(error) &&
                                (signs_.finish == nullptr || timeline_.Precedes(signs_.finish, error));
      return has_exited || is_last_word ? error : nullptr;
    }
    const Mark crash = timeline_.Earliest(signs_.crashes);
    return timeline_.AnyPrecedes({kill_, crash}, error) || FollowsTimeout(error) ? nullptr : error;
  }

  FirstFailure FromError(Mark error, bool is_certain) const {
    for (const Mark known : signs_.known_errors) {
      // After these a process cannot go on, whichever exception it then raises.
      const bool is_lasting = known->value.kind == kCudaError || known->value.kind == kSharedMemoryFailed;
      if (IsPartOf(known, error)) return {FailureKind::kKnownError, known, error};
      if (is_lasting && timeline_.Precedes(known, error)) return FromKnownError(known);
    }
    return {.kind = FailureKind::kException, .mark = error, .exception = error, .is_certain = is_certain};
  }

  FirstFailure FromKnownError(Mark known) const {
    const Mark around = ExceptionAround(known);
    const Mark exception = around != nullptr ? around : backend_error_;
    // A handler may log the message, and then its traceback.
    const auto repeats_message = [&](Mark error) {
      return known->value.kind == kOutOfMemory && Contains(error->value.detail, "out of memory");
    };
    const bool is_raised =
        std::ranges::any_of(signs_.doubtful_errors, [&](Mark error) { return IsPartOf(known, error); }) ||
        std::ranges::any_of(signs_.printed_errors, repeats_message) ||
        std::ranges::any_of(signs_.fatal_errors, repeats_message);
    const bool ended_job = exception != nullptr || exit_ != nullptr || timeout_ != nullptr || is_raised;
    return {FailureKind::kKnownError, known, exception, ended_job ? nullptr : kill_, true, ended_job};
  }

  FirstFailure FindWithoutRoot() const {
    const Mark lost_peer = backend_error_ != nullptr ? backend_error_ : timeline_.Earliest(signs_.lost_peers);
    // Hosts that finish at different times lose each other.
    if (lost_peer != nullptr && !rank_failed_ && FinishedBefore(lost_peer)) return {};
    if (lost_peer != nullptr) {
      if (const Mark silent = FindSilentExit())
        return {.kind = FailureKind::kExit, .mark = silent, .is_certain = false};
      return {FailureKind::kCommunication, lost_peer, backend_error_};
    }
    const Mark helper_error = timeline_.Earliest(signs_.helper_errors);
    if (helper_error != nullptr &&
        (exit_ != nullptr || helper_error->value.traceback->unwinding >= Unwinding::kToTheTop))
      return FromError(helper_error, true);
    if (exit_ == nullptr) return {};
    const Marks before_exit = Filter(signs_.doubtful_errors, [&](Mark error) {
      return error->value.traceback->unwinding != Unwinding::kPartway && !timeline_.Precedes(exit_, error) &&
             (error->scope.task >= 0 || !run_.Trains() || !TrainsElsewhere(error));
    });
    if (!before_exit.empty()) return FromError(before_exit.back(), false);
    if (!signs_.aborts.empty())
      return {.kind = FailureKind::kCrash, .mark = timeline_.Earliest(signs_.aborts), .is_certain = false};
    return {.kind = FailureKind::kExit, .mark = exit_, .is_certain = false};
  }

  // NCCL names the kind of an error, and these kinds arise on the rank itself.
  Mark FindOwnNcclError() const {
    for (const Mark error : OfKind(signs_.lost_peers, kNcclError)) {
      if (!IsOneOf(error->value.detail, {"invalid usage", "invalid argument", "unhandled cuda error"})) continue;
      if (const Mark exception = ExceptionAround(error)) return exception;
    }
    return nullptr;
  }

  // A rank that left without a word, while the others lost their connection to it.
  Mark FindSilentExit() const {
    std::set<int> victims;
    for (const Marks* list : {&signs_.backend_errors, &signs_.lost_peers}) {
      for (const Mark mark : *list) victims.insert(mark->scope.rank);
    }
    return timeline_.Earliest(Filter(OfKind(signs_.exits, kRankExited), [&](Mark exit) {
      return exit->scope.rank >= 0 && !victims.contains(exit->scope.rank) && !victims.contains(-1) &&
             victims.size() + 1 >= run_.ranks.size();
    }));
  }

  const Run& run_;
  const Timeline& timeline_;
  const EndingSigns& signs_;
  const Mark exit_;  // The first sign that a process ended badly by itself.
  const bool rank_failed_;
  const Mark backend_error_;
  const Mark timeout_;
  const Mark kill_;
  const Mark known_;
};

}  // namespace

FirstFailure FindFirstFailure(const Run& run, const Timeline& timeline, const EndingSigns& signs) {
  return Search(run, timeline, signs).Find();
}

}  // namespace paceline
