#include "diagnosis/resolver.h"

#include <algorithm>

namespace paceline {
namespace {

bool ShareRun(const Finding& a, const Finding& b) {
  return a.runs.empty() || b.runs.empty() || std::ranges::find_first_of(a.runs, b.runs) != a.runs.end();
}

bool Explains(const Candidate& root, const Finding& other) {
  const Finding& finding = root.finding;
  if (finding.confidence == Confidence::kHarmless) return false;
  // A line cannot be harmless and evidence for the same finding at once.
  if (other.confidence == Confidence::kHarmless) return finding.id == other.id;
  if (finding.id == other.id || !ShareRun(finding, other)) return false;
  const bool is_declared = std::ranges::find(root.check->explains, other.id) != root.check->explains.end();
  if (finding.kind == FindingKind::kSymptom) return is_declared;
  if (finding.confidence != Confidence::kCause) return false;
  // A cause explains nothing that is known to cost more than twice as much.
  return (is_declared || other.kind == FindingKind::kSymptom) &&
         finding.lost_share.value_or(1) >= other.lost_share.value_or(0) / 2;
}

// What stops a job comes before what slows it, and a cause before a suspect.
auto RankOf(const Candidate& candidate) {
  const Finding& finding = candidate.finding;
  const bool by_cost = finding.kind == FindingKind::kSlows && finding.confidence == Confidence::kCause;
  const double cost = finding.lost_share.value_or(0.5);
  return std::tuple(finding.confidence == Confidence::kHarmless, finding.kind, finding.confidence, by_cost ? -cost : 0,
                    candidate.check, -cost);
}

}  // namespace

std::vector<Finding> Resolve(std::vector<Candidate> candidates) {
  std::ranges::stable_sort(candidates, {}, RankOf);
  std::vector<Finding> findings;
  for (const Candidate& candidate : candidates) {
    const Finding& finding = candidate.finding;
    const bool is_explained = std::ranges::any_of(candidates, [&](const Candidate& root) {
      const bool is_mutual = &root > &candidate && Explains(candidate, root.finding);
      return Explains(root, finding) && !is_mutual &&
             (!candidate.is_probed || finding.confidence == Confidence::kHarmless);
    });
    const bool is_repeat = std::ranges::any_of(findings, [&](const Finding& kept) { return kept.id == finding.id; });
    if (!is_explained && !is_repeat) findings.push_back(finding);
  }
  // A symptom in one run adds nothing to a cause that was found for the same loss in a sister run.
  const bool has_cause = std::ranges::any_of(findings, [](const Finding& f) {
    return f.kind == FindingKind::kSlows && f.confidence == Confidence::kCause && f.lost_share.value_or(1) > 0.3;
  });
  std::erase_if(findings, [&](const Finding& f) {
    return has_cause && f.kind == FindingKind::kSymptom && f.confidence != Confidence::kHarmless;
  });
  return findings;
}

}  // namespace paceline
