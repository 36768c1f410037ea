#include "checks/resolver.h"

#include <algorithm>

#include "checks/registry.h"
#include "checks/support/planning.h"
#include "checks/support/probed.h"
#include "checks/verdict.h"

namespace paceline {
namespace {

struct Candidate {
  Finding finding;
  const Check* check;
  bool is_probed;
};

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

}  // namespace

Report Diagnose(const Study& study) {
  Report report{.comparisons = study.comparisons, .decisions = study.decisions};
  std::vector<Candidate> candidates;
  for (const Check& check : AllChecks()) {
    Findings found(study, check.explanation);
    for (const Run& run : study.runs) {
      if (check.check_run != nullptr) check.check_run(study, run, found);
    }
    if (check.check_study != nullptr) check.check_study(study, found);
    const size_t unprobed = found.findings().size();
    for (const Fact<SharedProbe>& probe : study.machine.Of<SharedProbe>()) {
      if (check.check_probe != nullptr) check.check_probe(study, *probe.value, found);
    }
    for (size_t i = 0; i < found.findings().size(); ++i)
      candidates.push_back({std::move(found.findings()[i]), &check, i >= unprobed});
    for (NextStep& step : found.next_steps()) {
      const bool is_repeat =
          std::ranges::find(report.next_steps, step.question, &NextStep::question) != report.next_steps.end();
      if (!is_repeat) report.next_steps.push_back(std::move(step));
    }
  }
  report.has_regression =
      std::ranges::any_of(candidates, [](const Candidate& candidate) { return candidate.finding.id == "regression"; });
  report.findings = Resolve(std::move(candidates));
  for (const Run& run : study.runs) report.runs.push_back(Summarize(run));
  for (const Fact<Link>& link : study.machine.Of<Link>()) {
    if (link.basis == Basis::kMeasured) report.links.push_back(link.value);
  }
  std::stable_partition(report.links.begin(), report.links.end(),
                        [](const Link& link) { return link.bits_per_second.has_value(); });
  if (const auto& probes = study.machine.Of<SharedProbe>(); !probes.empty()) {
    report.hosts = ProbedHosts(*probes.back().value).Summaries();
    report.forecast = ForecastOnProbedHosts(study, *probes.back().value);
  }
  if (const std::vector<Standstill>& standstills = study.standstills; !standstills.empty()) {
    report.places = standstills[0].Places();
    if (standstills[0].is_hang) report.stalled_seconds = standstills[0].idle_seconds;
  }
  SetVerdict(study, report);
  return report;
}

}  // namespace paceline
