#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/steps.h"

namespace paceline {

struct Sample {
  ProgressFigures figures;
  int64_t pass = 0;  // Rises when the step counter restarts.
  CollectiveTally tally;
};

// The progress lines of one loop. It keeps evenly spaced samples and the last one, so memory is bounded.
class Series {
 public:
  Series(const Progress& first, Scope scope, size_t capacity);

  // Whether the line belongs to a new run of the same loop.
  bool Restarts(const Progress& progress) const;
  void Add(const Progress& progress, const Origin& origin, const CollectiveTally& tally);

  const std::string& name() const { return name_; }
  const Scope& scope() const { return scope_; }
  Statistic statistic() const { return statistic_; }
  bool counts_whole_run() const { return counts_whole_run_; }
  const std::vector<Sample>& samples() const { return samples_; }
  int64_t lines() const { return lines_; }
  // Without its file.
  const Source& last_source() const { return last_source_; }

 private:
  std::string name_;
  Scope scope_;
  Statistic statistic_;
  bool counts_whole_run_;
  size_t capacity_;
  std::vector<Sample> samples_;
  int64_t lines_ = 0;
  int64_t stride_ = 1;
  bool last_is_off_stride_ = false;
  Source last_source_;
};

}  // namespace paceline
