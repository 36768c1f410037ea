#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ingest/ending_tracker.h"
#include "ingest/segment_room.h"
#include "ingest/series.h"
#include "model/facts.h"
#include "model/run.h"

namespace paceline {

// What the inputs held, before any are joined: each stretch of a file that belongs to one run, and the machines.
struct Observations {
  std::vector<Run> segments;
  Facts machine;
};

// Cuts one input's facts into segments as they stream past: a new command, header or start-up line after a run's
// output begins another. Repeats are dropped and progress is sampled, so memory does not grow with the input.
class Segmenter : public FactSink {
 public:
  Segmenter(std::string file, Observations& out);

  void Add(const FactValue& value, const Origin& origin, Basis basis) override;
  Source SourceOf(int64_t line, std::string_view text) const override;
  // Adds the limits that it passed to `limits`, which has those of the importers.
  void Finish(LimitsPassed& limits, std::optional<double> last_time = std::nullopt);

 private:
  struct Segment {
    Run run;
    std::vector<Series> series;
    std::map<std::tuple<int, int, std::string>, size_t, std::less<>> series_index;  // By rank, task and name.
    SegmentRoom room;
    std::set<int> member_pids;
    std::set<int> host_indices;               // Of its commands.
    std::optional<Fact<Setting>> torch;       // The first version that it names.
    std::unordered_map<size_t, int> repeats;  // By identity.
    std::map<int, Scope> members;             // By rank.
    EndingTracker ending;
    std::unordered_set<size_t> endings;  // The identities of the events in the latest stretch.
    size_t stretch = 0;
    size_t tracebacks = 0;
    CollectiveTally tally;
    Interludes interludes;
    Collective last_call;
    std::optional<Scope> tallied_process;
    int64_t last_line = 0;
    int64_t last_member_line = 0;
    bool members_log_progress = false;
    bool is_reported = false;  // A scheduler's report quotes its commands, which begin no run.
    bool has_output = false;   // More than commands and settings.
    bool has_outcome = false;  // Progress, a profile or a failure.

    // Remembers what BeginsRun() asks of a kept fact, so that it need not search them all.
    void Index(const FactValue& value, const Scope& scope);
    // The index of the series that the line continues; the number of series if there is none.
    size_t FindSeries(const Progress& progress, const Scope& scope) const;
  };

  void AddToMachine(const FactValue& value, const Origin& origin, Basis basis);
  void AddLabel(const RunLabel& label, const Origin& origin);
  void AddTo(Segment& segment, const FactValue& value, const Origin& origin, Basis basis);
  void AddEnding(Segment& segment, Event event, const Origin& origin, Basis basis);
  void AddProgress(Segment& segment, const Progress& progress, const Origin& origin);
  void AddCall(Segment& segment, const Collective& call, const Origin& origin) const;
  void Keep(Facts& facts, const FactValue& value, const Origin& origin, Basis basis) const;
  bool BeginsRun(const FactValue& value, const Origin& origin, Basis basis) const;
  bool BeginsRun(const Launch& launch) const;
  bool BeginsRun(const Member& member, const Scope& scope) const;
  bool BeginsAgain(const FactValue& value, const Scope& scope, Basis basis) const;
  bool BeginsAttempt(const FactValue& value, const Scope& scope, Basis basis) const;
  void Close(Segment& segment);

  std::string file_;
  Observations& out_;
  size_t first_segment_;
  Segment current_;
  std::optional<Segment> row_;
  std::optional<Segment> heading_;            // Applies only if a run's lines follow it closely.
  std::unordered_set<size_t> machine_facts_;  // By identity.
  LimitsPassed limits_;
};

}  // namespace paceline
