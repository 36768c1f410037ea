#pragma once

#include "model/event.h"

namespace paceline {

inline Event EventOf(Hint hint) {
  return {.kind = hint < Hint::kClosingWords ? EventKind::kOutputGoesOn : EventKind::kSaysDone, .hint = hint};
}

inline bool Is(const Event& event, Hint hint) { return event.hint == hint; }

inline bool IsHint(const Event& event) {
  return event.hint && (event.kind == EventKind::kOutputGoesOn || event.kind == EventKind::kSaysDone);
}
inline bool IsLastWords(const Event& event) { return IsHint(event) && event.kind == EventKind::kSaysDone; }
inline bool MayBeginJob(const Event& event) { return Is(event, Hint::kOpensAgain) || Is(event, Hint::kScriptEdited); }

}  // namespace paceline
