#include "analysis/outcome.h"

namespace paceline {

Outcome OutcomeOf(const Run& run) {
  for (const Fact<Event>& event : run.facts.Of<Event>()) {
    if (IsFailure(event.value.kind))
      return {event.value.kind == EventKind::kInterrupted ? Ending::kKilled : Ending::kFailed, event.source};
  }
  return {};
}

}  // namespace paceline
