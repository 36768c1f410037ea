#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ingest/file_hints.h"
#include "model/run.h"

namespace paceline {

// What the rules of grouping ask about a run. Searching its facts for each question would take quadratic time.
struct Traits {
  explicit Traits(const Run& run);
  void Merge(const Traits& part);

  std::string backend;
  std::string torch;
  std::string nccl;
  std::optional<double> accumulation;
  std::set<int> host_indices;      // Those in its commands.
  std::set<int> pids;              // Those in NCCL's lines.
  std::string loop;                // The name of its main series, or else of its first.
  double last_step = 0;            // Of that series.
  std::optional<double> end_time;  // Likewise.
  std::string tracker;             // Whose history it has, if any.
  double tracked_step = 0;         // The last of that history.
  std::optional<double> tracked_end;
  bool trains = false;
  bool failed = false;
  bool has_group = false;
  bool spans_hosts = false;
  bool is_benchmark = false;
  bool has_batch_script = false;
  bool has_trainer_header = false;
  bool has_environment_header = false;
};

// A run that is being put together. It starts as one segment, and merging a part costs only that part's size.
class Job {
 public:
  explicit Job(Run segment);

  // Its facts, files, ranks and hosts' names are complete. In a job of many parts, its figures may lag behind them.
  const Run& run() const { return run_; }
  const Traits& traits() const { return traits_; }
  const FileName& first_file() const { return *first_file_; }
  const FileName& last_file() const { return *last_file_; }

  void Merge(const Job& part);
  // Merges a part of the same kind. The job takes the earlier of their places among the inputs.
  void Join(const Job& part);
  // Merges a table's row that sums the job up. The job takes the row's label and place.
  void MergeRow(const Job& row);
  // Derives its figures from all its parts.
  void Refresh();
  Run Finish() &&;

 private:
  Run run_;
  Traits traits_;
  std::shared_ptr<const FileName> first_file_;
  std::shared_ptr<const FileName> last_file_;
  std::set<std::string> later_files_;
  size_t parts_ = 1;
  bool is_stale_ = false;
};

using Jobs = std::vector<Job>;

// A stable sort that moves each job only once.
template <typename Key>
void SortBy(Jobs& jobs, Key key) {
  std::vector<Job*> order;
  order.reserve(jobs.size());
  for (Job& job : jobs) order.push_back(&job);
  std::ranges::stable_sort(order, {}, [&](const Job* job) { return key(*job); });
  Jobs sorted;
  sorted.reserve(jobs.size());
  for (Job* job : order) sorted.push_back(std::move(*job));
  jobs = std::move(sorted);
}

template <typename T>
bool Differ(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b && *a != *b;
}

template <typename T>
bool Overlap(const std::set<T>& a, const std::set<T>& b) {
  const bool a_is_smaller = a.size() < b.size();
  return std::ranges::any_of(a_is_smaller ? a : b,
                             [&](const T& item) { return (a_is_smaller ? b : a).contains(item); });
}

bool VersionsDiffer(const Job& a, const Job& b);
// Whether they state different sizes, backends or kinds of work.
bool Contradict(const Job& a, const Job& b);

}  // namespace paceline
