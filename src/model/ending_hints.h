#pragma once

#include "model/event.h"

namespace paceline {

// What a line hints at, where only the rest of the run can tell whether it holds. It is an event's `expected`.
enum class Hint {
  // Of kOutputGoesOn: another job may write to the log from here on.
  kOpensAgain,     // The log's first lines come again, after an ending.
  kScriptEdited,   // The script that failed above has been changed since.
  kAnotherScript,  // Not the one that failed above, so it may be that job's next command.
  kReportBegins,   // LSF's, which quotes the commands of a job that is over.
  kJobEnds,        // By LSF's report. No line below is that job's.
  kTrainsAgain,    // The last of several lines that announce a training, as for each model or fold.
  // Of kSaysDone, near the end of a log.
  kClosingWords,  // Such as `Training time`, which some scripts print after each epoch.
  kLeavesLoop,    // Detectron2 gives its total time however the loop ended.
  kResult,        // A saved model or a best score.
};

inline Event EventOf(Hint hint) {
  return {.kind = hint < Hint::kClosingWords ? EventKind::kOutputGoesOn : EventKind::kSaysDone,
          .expected = static_cast<int>(hint)};
}

inline bool Is(const Event& event, Hint hint) {
  return event.expected == static_cast<int>(hint) && event.kind == EventOf(hint).kind;
}

inline bool IsHint(const Event& event) {
  return event.expected >= 0 && (event.kind == EventKind::kOutputGoesOn || event.kind == EventKind::kSaysDone);
}
inline bool IsLastWords(const Event& event) { return IsHint(event) && event.kind == EventKind::kSaysDone; }
inline bool MayBeginJob(const Event& event) { return Is(event, Hint::kOpensAgain) || Is(event, Hint::kScriptEdited); }

}  // namespace paceline
