#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/steps.h"

namespace paceline {

constexpr double kEarliestDateSeconds = 1e8;  // A clock that reads more has a date.

// How many lines so far have said that the loop saves, or evaluates.
struct Interludes {
  int64_t saves = 0;
  int64_t evaluations = 0;
};

struct Sample {
  ProgressFigures figures;
  int64_t pass = 0;  // Rises when the step counter restarts.
  CollectiveTally tally;
  bool shows_loss = false;  // Of a bar, whose steps have then run.
  Interludes interludes;
  int64_t line = 0;
};

// The progress lines of one loop. It keeps samples from all along it and the last one, so memory is bounded.
class Series {
 public:
  Series(const Progress& first, Scope scope, size_t capacity);

  // Whether the line belongs to a new run of the same loop.
  bool Restarts(const Progress& progress, const Origin& origin) const;
  // Whether the count begins again at a later date, and at least `seconds` later.
  bool BeginsAfter(double seconds, const Progress& progress, const Origin& origin) const;
  void Add(const Progress& progress, const Origin& origin, const CollectiveTally& tally, Interludes interludes = {});

  const std::string& name() const { return name_; }
  const Scope& scope() const { return scope_; }
  Statistic statistic() const { return statistic_; }
  bool counts_whole_run() const { return counts_whole_run_; }
  const std::vector<Sample>& samples() const { return samples_; }
  int64_t lines() const { return lines_; }
  StepUnit unit() const { return unit_; }
  bool may_be_other_work() const { return may_be_other_work_; }
  double steps_per_line() const { return steps_per_line_; }
  // These three lack their file.
  const Source& first_source() const { return first_source_; }
  const Source& last_source() const { return last_source_; }
  // The line after the slowest steps, the first few apart.
  const Source& slowest_source() const { return slowest_source_; }

 private:
  ProgressFigures WithTimestamp(const Progress& progress, const Origin& origin) const;
  bool IsEcho(const ProgressFigures& next, int64_t line) const;
  void NoteStride(const ProgressFigures& next);
  void NotePace(const ProgressFigures& next, const Origin& origin);

  std::string name_;
  Scope scope_;
  Statistic statistic_;
  bool counts_whole_run_;
  size_t capacity_;
  std::vector<Sample> samples_;
  int64_t lines_ = 0;
  int64_t stride_ = 1;
  bool last_is_off_stride_ = false;
  StepUnit unit_ = StepUnit::kUnknown;
  bool may_be_other_work_ = true;
  bool is_shared_ = false;  // Several ranks print it, with no label.
  double steps_per_line_ = 1;
  double last_stride_ = 0;
  int64_t last_line_ = 0;  // Echoes included.
  Source first_source_;
  Source last_source_;
  Source slowest_source_;
  double slowest_pace_ = 0;
};

}  // namespace paceline
