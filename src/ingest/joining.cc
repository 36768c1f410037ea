#include "ingest/joining.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

namespace paceline {
namespace {

constexpr size_t kMostJobsTried = 32;  // For each key of a part.

// The jobs that have one key. Parts come in order, so a part's job is near the job that took the part before it.
// Only those are tried, and the last job is next to the first, where the parts of the next rank begin.
class Bucket {
 public:
  void Add(size_t job) { jobs_.push_back(job); }
  void MoveTo(size_t job) { cursor_ = std::ranges::lower_bound(jobs_, job) - jobs_.begin(); }

  void AppendCandidates(std::vector<size_t>& out) const {
    const size_t count = std::min(jobs_.size(), kMostJobsTried);
    for (size_t i = 0; i < count; ++i) out.push_back(jobs_[(cursor_ + jobs_.size() - count / 2 + i) % jobs_.size()]);
  }

 private:
  std::vector<size_t> jobs_;  // Rising indices.
  size_t cursor_ = 0;
};

std::optional<size_t> Choose(std::vector<size_t> candidates, const Jobs& jobs, const Job& part, const JoinRule& rule) {
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  std::erase_if(candidates, [&](size_t job) { return !rule.may_join(jobs[job], part); });
  if (candidates.empty()) return std::nullopt;
  if (rule.distance == nullptr) return candidates[0];
  return std::ranges::min(candidates, {}, [&](size_t job) { return rule.distance(jobs[job], part); });
}

}  // namespace

Jobs JoinParts(Jobs parts, const JoinRule& rule) {
  Jobs jobs;
  std::unordered_map<std::string, Bucket> index;
  for (Job& next : parts) {
    Job part = std::move(next);  // Its memory is freed once it is merged.
    std::vector<Bucket*> buckets;
    std::vector<size_t> candidates;
    for (const std::string& key : rule.keys(part)) buckets.emplace_back(&index[key])->AppendCandidates(candidates);
    const size_t job = Choose(std::move(candidates), jobs, part, rule).value_or(jobs.size());
    if (job < jobs.size()) {
      jobs[job].Join(part);
    } else {
      jobs.push_back(std::move(part));
      for (Bucket* bucket : buckets) bucket->Add(job);
    }
    for (Bucket* bucket : buckets) bucket->MoveTo(job);
  }
  for (Job& job : jobs) job.Refresh();
  return jobs;
}

}  // namespace paceline
