#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "ingest/series.h"
#include "model/facts.h"

namespace paceline {

// Follows the ends and restarts in one segment of a log, and how its failures lie among its steps.
class EndingTracker {
 public:
  // Before `progress` is added to `series`, which has this index in its segment.
  void NoteProgress(size_t index, const Series& series, const Progress& progress, int64_t line);
  // Returns a number that changes once training has outlived the earlier events, so that a repeat then counts as new.
  // Only the first few such stretches and the latest stay in `facts`.
  size_t NoteEvent(const Event& event, const Origin& origin, Facts& facts);

  // The launcher has said its last word.
  bool has_ended() const { return has_ended_; }
  // torchrun has reported a failure of ranks that write with this scope, and has not given up.
  bool MayRestart(const Scope& scope) const;
  // The lines that were taken for a new attempt were the last of the old one.
  bool WasNoRestart() const { return attempt_ > 1 && gave_up_ && agents_.empty(); }
  // Marks this segment as restarted, and returns the tracker of the next attempt.
  EndingTracker Restart(Facts& facts, const Source& restart);

  // Adds what the series show: up to where training went on, and whether it reached its last step.
  void Finish(const std::vector<Series>& series, const std::string& file, Facts& facts) const;

  static bool Advances(const Series& series, const Progress& progress);

 private:
  struct Advance {
    int64_t last_line = 0;
    int64_t previous_line = 0;
  };

  std::vector<Advance> advances_;  // By series.
  int64_t steps_go_on_line_ = 0;
  int64_t last_event_line_ = 0;
  size_t stretch_ = 0;
  size_t stretch_start_ = 0;  // An index among the segment's events.

  bool has_ended_ = false;
  bool gave_up_ = false;
  std::optional<Scope> failed_scope_;
  std::set<std::string> agents_;  // Of torchrun, that have reported a failure.
  int attempt_ = 1;
  std::string job_;  // Shared by the attempts.
};

// The next job is a run of its own, so the log's opening there leaves no doubt of how this one ended. Such hints get a
// `subject`.
void NoteThatRunFollows(Facts& facts);

// Adds the fact that the steps stopped, if the log goes on until `last_time`, long after a step in mid-epoch.
void NoteTimeAfterSteps(const std::vector<Series>& series, double last_time, const std::string& file, Facts& facts);

}  // namespace paceline
