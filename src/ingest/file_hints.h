#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/run.h"

namespace paceline {

// What a path says about its job. Only whole words count: `folder` does not say "old".
struct FileName {
  explicit FileName(std::string file);

  std::string path;
  std::string folder;
  std::vector<std::string> words;      // With the numbers, in lower case and without the extension.
  std::string job_pattern;             // With `#` for what names a part of a job, such as `node3` or `stderr`.
  std::vector<std::string> run_marks;  // What names a run, such as `run 2` or `before`.
  // When a tracker began the run, in seconds.
  std::optional<double> wandb_start;
  std::optional<double> events_start;
};

// Whether two paths are named as parts of one job: `node0.log` and `node1.log`, `job.out` and `job.err`.
bool NamedAsOneJob(const FileName& a, const FileName& b);
// Whether they are named as different runs: `run1.log` and `run2.log`, `before/` and `after/`.
bool NamedAsTwoRuns(const FileName& a, const FileName& b);
// The number of words and numbers that two paths share.
int NameAffinity(const FileName& a, const FileName& b);

// Adds what the file's name says, such as `4gpu` or `rank3`, where the content does not say it.
void ApplyFileName(Run& segment);

}  // namespace paceline
