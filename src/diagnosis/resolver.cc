#include "diagnosis/resolver.h"

#include <algorithm>
#include <map>
#include <set>

namespace paceline {
namespace {

constexpr double kUnmeasuredCost = 0.5;  // Where a cause with no measured cost ranks among those that have one.
constexpr double kLargeCost = 0.3;

bool IsHarmless(const Finding& finding) { return finding.confidence == Confidence::kHarmless; }

bool IsConsequence(const Candidate& root, const Finding& other) {
  return std::ranges::find(root.check->explains, other.id) != root.check->explains.end();
}

// For two findings about one run.
bool Explains(const Candidate& root, const Finding& other) {
  const Finding& finding = root.finding;
  if (IsHarmless(finding) || IsHarmless(other) || finding.id == other.id) return false;
  // A finding hides none that is known to cost more than twice as much, nor any with a cost if it has none itself.
  if (other.lost_share && !finding.lost_share) return false;
  if (finding.kind == FindingKind::kSymptom) return IsConsequence(root, other);
  return finding.confidence == Confidence::kCause &&
         (IsConsequence(root, other) || other.kind == FindingKind::kSymptom) &&
         finding.lost_share.value_or(0) >= other.lost_share.value_or(0) / 2;
}

// The candidates by run, so that many runs do not take quadratic time.
class RunIndex {
 public:
  explicit RunIndex(const std::vector<Candidate>& candidates) {
    for (const Candidate& candidate : candidates) {
      all_.push_back(&candidate);
      if (candidate.finding.runs.empty()) of_machines_.push_back(&candidate);
      for (const size_t run : candidate.finding.runs) by_run_[run].push_back(&candidate);
    }
  }

  // Those that share a run with the finding. A finding about the machines shares every run.
  std::vector<const Candidate*> Beside(const Finding& finding) const {
    if (finding.runs.empty()) return all_;
    std::vector<const Candidate*> beside = of_machines_;
    for (const size_t run : finding.runs) beside.insert(beside.end(), by_run_.at(run).begin(), by_run_.at(run).end());
    return beside;
  }

 private:
  std::vector<const Candidate*> all_;
  std::vector<const Candidate*> of_machines_;
  std::map<size_t, std::vector<const Candidate*>> by_run_;
};

// What stops a job comes before what slows it, and a cause before a suspect. Causes of slowness go by their cost; one
// with no cost of its own comes just before its dearest consequence.
auto RankOf(const Candidate& candidate, const RunIndex& index) {
  const Finding& finding = candidate.finding;
  const bool by_cost = finding.kind == FindingKind::kSlows && finding.confidence == Confidence::kCause;
  double cost = finding.lost_share.value_or(kUnmeasuredCost);
  if (by_cost && !finding.lost_share) {
    for (const Candidate* other : index.Beside(finding)) {
      if (IsConsequence(candidate, other->finding)) cost = std::max(cost, other->finding.lost_share.value_or(0));
    }
  }
  return std::tuple(IsHarmless(finding), finding.kind, finding.confidence, by_cost ? -cost : 0,
                    by_cost && finding.lost_share, candidate.check, -cost, &candidate);
}

}  // namespace

std::vector<Finding> Resolve(const std::vector<Candidate>& candidates) {
  const RunIndex index(candidates);
  std::vector<decltype(RankOf(candidates[0], index))> ranking;
  std::set<std::string_view> blamed;
  for (const Candidate& candidate : candidates) {
    ranking.push_back(RankOf(candidate, index));
    if (!IsHarmless(candidate.finding)) blamed.insert(candidate.finding.id);
  }
  std::ranges::sort(ranking);

  std::vector<Finding> findings;
  bool has_large_cause = false;
  for (const auto& rank : ranking) {
    const Candidate& candidate = *std::get<const Candidate*>(rank);
    const Finding& finding = candidate.finding;
    if (std::ranges::find(findings, finding.id, &Finding::id) != findings.end()) continue;
    // A line cannot be harmless and evidence for the same finding at once.
    if (IsHarmless(finding) && blamed.contains(finding.id)) continue;
    // A symptom in one run adds nothing to a cause that was found for the same loss in a sister run.
    if (has_large_cause && finding.kind == FindingKind::kSymptom && !IsHarmless(finding)) continue;
    // Of two that explain each other, the first stays.
    const auto hides = [&](const Candidate* root) {
      return Explains(*root, finding) && !(Explains(candidate, root->finding) && rank < RankOf(*root, index));
    };
    if (!candidate.is_probed && std::ranges::any_of(index.Beside(finding), hides)) continue;
    has_large_cause |= finding.kind == FindingKind::kSlows && finding.confidence == Confidence::kCause &&
                       finding.lost_share > kLargeCost;
    findings.push_back(finding);
  }
  return findings;
}

}  // namespace paceline
