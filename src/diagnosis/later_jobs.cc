#include "diagnosis/later_jobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "model/ending_hints.h"

namespace paceline {
namespace {

// By file, the last of the runs that are `wanted`.
template <typename Predicate>
std::map<std::string_view, const RunAnalysis*> LastRuns(const Study& study, Predicate wanted) {
  std::map<std::string_view, const RunAnalysis*> last;
  for (const RunAnalysis& run : study.runs) {
    if (study.sides_named || run.files.empty() || !wanted(run)) continue;
    const RunAnalysis*& known = last[run.files[0]];
    if (known == nullptr || known->first_line < run.first_line) known = &run;
  }
  return last;
}

// Not the next command of one job, its next attempt, or what someone pasted under a heading.
const RunAnalysis* LaterJob(const RunAnalysis& run, const std::map<std::string_view, const RunAnalysis*>& last) {
  const std::optional<Source>& end = run.outcome.source;
  const auto found = run.outcome.first_failure && end ? last.find(end->file) : last.end();
  if (found == last.end()) return nullptr;
  const RunAnalysis& later = *found->second;
  const bool is_next_command = run.launch() != nullptr && later.launch() != nullptr &&
                               run.launch()->value.script != later.launch()->value.script;
  return later.first_line <= end->line || is_next_command || run.outcome.restart || run.label || later.label ? nullptr
                                                                                                             : &later;
}

// Any other failure may be another host's view of the earlier one.
bool EndsByItself(const RunAnalysis& run) {
  const std::optional<Failure>& failure = run.outcome.first_failure;
  return failure && ((failure->IsOwn() && failure->is_certain) || run.facts.Has(EventKind::kOutOfMemory) ||
                     (failure->IsFromOutside() && (failure->kind != FailureKind::kSignal || run.Trains())));
}

bool IsToldFirst(size_t run, const Report& report) {
  return !report.findings.empty() && report.findings[0].runs.size() == 1 && *report.findings[0].runs.begin() == run;
}

constexpr std::string_view kSubject = "The job ";

// The failure is certain, but not that it still stands in the way.
void TellAsEarlierJob(size_t run, int64_t line, Report& report) {
  if (const size_t subject = report.headline.find(kSubject); subject != std::string::npos)
    report.headline.replace(subject, kSubject.size(), "An earlier job ");
  report.headline += fmt::format(" The log opens again at line {}, and does not show how that job ended.", line);
  for (Finding& finding : report.findings) {
    if (finding.kind == FindingKind::kStops && finding.confidence == Confidence::kCause && finding.runs.size() == 1 &&
        *finding.runs.begin() == run)
      finding.confidence = Confidence::kSuspect;
  }
  if (std::ranges::count(report.findings, Confidence::kCause, &Finding::confidence) > 0) return;
  report.verdict = Verdict::kUndecided;
  report.next_steps.push_back({"How did the later job end?", {"Give its whole output, with its standard error."}});
}

void NoteAppendedJobs(const Study& study, const RunAnalysis& run, Report& report) {
  const bool is_told = study.runs.size() == 1 || IsToldFirst(study.IndexOf(run), report);
  const std::optional<Source>& end = run.outcome.source;
  for (const Fact<Event>& event : run.facts.Of<Event>()) {
    if (!MayBeginJob(event.value)) continue;
    const Source& start = event.source;
    const bool follows_end = run.outcome.first_failure && end && end->file == start.file && end->line < start.line;
    if (follows_end && is_told && !run.outcome.EndedEarly())
      return TellAsEarlierJob(study.IndexOf(run), start.line, report);
    if (follows_end) {
      const std::string doubt =
          fmt::format("opens again at line {}, so a later job may have run without an error.", start.line);
      if (is_told) report.headline += " The log then " + doubt;
      if (!is_told) report.decisions.push_back(start.file + " " + doubt);
      return;
    }
    report.decisions.push_back(fmt::format(
        "Another job begins in {} near line {}, so the endings above it are left out.", start.file, start.line));
  }
}

}  // namespace

std::vector<bool> FindSupersededRuns(const Study& study) {
  const auto last = LastRuns(study, EndsByItself);
  std::vector<bool> superseded;
  superseded.reserve(study.runs.size());
  for (const RunAnalysis& run : study.runs) superseded.push_back(LaterJob(run, last) != nullptr);
  return superseded;
}

void NoteLaterJobs(const Study& study, Report& report) {
  const auto trained = LastRuns(study, [](const RunAnalysis& run) {
    return (run.Trains() || run.outcome.ending == Ending::kFinished) && !run.outcome.first_failure;
  });
  for (const auto& [file, run] : LastRuns(study, [](const RunAnalysis&) { return true; }))
    NoteAppendedJobs(study, *run, report);
  const size_t subject = report.headline.find(kSubject);
  if (report.findings.empty() || subject == std::string::npos) return;
  const Finding& top = report.findings[0];
  const bool tells_ending = top.kind == FindingKind::kStops && top.runs.size() == 1;
  if (const RunAnalysis* later = tells_ending ? LaterJob(study.runs[*top.runs.begin()], trained) : nullptr) {
    report.headline.replace(subject, kSubject.size(), "An earlier job ");
    report.headline += fmt::format(" A later one in that log, from line {}, {}.", later->first_line,
                                   later->outcome.ending == Ending::kFinished ? "finished" : "trains without an error");
  }
}

}  // namespace paceline
