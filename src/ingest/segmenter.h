#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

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
  void Finish();

 private:
  struct Segment {
    Run run;
    std::vector<Series> series;
    std::unordered_map<size_t, int> repeats;  // By identity.
    std::map<int, Scope> members;             // By rank.
    CollectiveTally tally;
    Collective last_call;
    std::optional<Scope> tallied_process;
    int64_t last_line = 0;
    int64_t last_member_line = 0;
    bool members_log_progress = false;
    bool has_output = false;   // More than commands and settings.
    bool has_outcome = false;  // Progress, a profile or a failure.
  };

  void AddLabel(const RunLabel& label, const Origin& origin);
  void AddTo(Segment& segment, const FactValue& value, const Origin& origin, Basis basis);
  void AddProgress(Segment& segment, const Progress& progress, const Origin& origin);
  void AddCall(Segment& segment, const Collective& call, const Origin& origin) const;
  void Keep(Facts& facts, const FactValue& value, const Origin& origin, Basis basis) const;
  bool BeginsRun(const FactValue& value, const Origin& origin, Basis basis) const;
  bool BeginsRun(const Launch& launch) const;
  bool BeginsRun(const Member& member, const Scope& scope) const;
  void Close(Segment& segment);

  std::string file_;
  Observations& out_;
  size_t first_segment_;
  Segment current_;
  std::optional<Segment> row_;
  std::optional<Segment> heading_;  // Applies only if a run's lines follow it closely.
  std::unordered_map<size_t, int> machine_repeats_;
};

}  // namespace paceline
