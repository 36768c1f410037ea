#include "report/sections.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "report/applied_fix.h"
#include "report/forecast.h"
#include "report/groups.h"
#include "report/hosts.h"
#include "report/traces.h"
#include "report/tuning.h"
#include "report/whole_run.h"
#include "report/words.h"

namespace paceline {
namespace {

constexpr size_t kMostRows = 20;
constexpr size_t kMostDifferences = 14;
constexpr size_t kMostNotes = 6;

template <typename T, typename Format>
std::string Cell(const std::optional<T>& value, Format format) {
  return value ? format(*value) : "";
}

std::string Whole(double value) { return fmt::format("{:.0f}", value); }

// Leaves out the columns that no row fills, and the rows beyond what can be read at a glance.
void WriteTable(Rows rows, size_t first_figure, Page& page) {
  const size_t hidden = rows.size() - std::min(rows.size(), kMostRows + 1);
  rows.resize(rows.size() - hidden);
  for (size_t column = rows[0].size(); column-- > first_figure;) {
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const auto& row) { return !row[column].empty(); })) continue;
    for (std::vector<std::string>& row : rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
  page.Table(std::move(rows), first_figure);
  if (hidden > 0) page.Paragraph(fmt::format("and {} more, in --json", hidden), 2, Style::kDim);
}

void WriteQuote(const Source& source, Page& page) {
  page.Quote(source.line > 0 ? fmt::format("{}:{}", source.file, source.line) : source.file, source.text, 4);
}

void WriteEvidence(const Finding& finding, Page& page) {
  for (const Source& source : finding.evidence) WriteQuote(source, page);
}

void WriteAdvice(std::string_view lead, const Advice& advice, Page& page) {
  page.Paragraph(std::string(lead) + " " + advice.text, 2);
  page.Commands(advice.commands, 4);
}

void WriteFinding(const Finding& finding, Page& page) {
  const bool is_cause = finding.confidence == Confidence::kCause;
  const bool is_symptom = finding.kind == FindingKind::kSymptom;
  page.Section(finding.id + (is_symptom ? " (measured; cause open)"
                             : is_cause ? ""
                                        : " (suspect)"),
               Cell(finding.lost_share,
                    [&](double share) {
                      return FormatPercent(share) + (finding.costs_whole_run ? " of the run" : " of each step");
                    }),
               is_cause ? Style::kRed : Style::kYellow);
  page.Paragraph(finding.summary, 2);
  WriteEvidence(finding, page);
  WriteAdvice(is_symptom ? "Next:" : "Fix:", finding.fix, page);
}

void WriteRuns(const Report& report, Page& page) {
  Rows rows = {{"run", "ranks", "hosts", "step", "data", "epoch", "samples/s", "speed-up", "efficiency", "outcome"}};
  std::vector<std::string> methods;
  // All columns do not fit beside a name, and these two say least once throughput is known.
  const bool is_crowded = !report.comparisons.empty() && std::ranges::all_of(report.runs, [](const RunSummary& run) {
    return run.samples_per_second && run.seconds[Phase::kStep] && run.seconds[Phase::kData];
  });
  const bool shows_outcome = report.comparisons.empty() || std::ranges::any_of(report.runs, [](const RunSummary& run) {
                               return run.outcome.EndedEarly();
                             });
  std::vector<const Comparison*> compared(report.runs.size());
  for (const Comparison& comparison : report.comparisons) {
    if (comparison.speedup) compared[comparison.baseline] = compared[comparison.other] = &comparison;
  }
  for (size_t i = 0; i < report.runs.size(); ++i) {
    const RunSummary& run = report.runs[i];
    // A short name takes a pass over all runs, so rows that are only counted get none.
    std::vector<std::string> row = {
        rows.size() > kMostRows ? "" : ShortName(report, run.name, page),
        Cell(run.world_size, Whole),
        Cell(run.hosts, Whole),
        Cell(run.seconds[Phase::kStep], FormatSeconds),
        is_crowded ? "" : Cell(run.seconds[Phase::kData], FormatSeconds),
        is_crowded ? "" : Cell(run.epoch_seconds, FormatSeconds),
        Cell(run.samples_per_second, FormatNumber),
        "",
        "",
        shows_outcome && run.outcome.ending != Ending::kUnknown ? std::string(NameOf(run.outcome.ending)) : ""};
    if (compared[i] != nullptr && compared[i]->baseline == i) {
      row[7] = "baseline";
    } else if (compared[i] != nullptr) {
      const Comparison& comparison = *compared[i];
      row[7] = fmt::format("{:.2f}x", *comparison.speedup);
      if (run.world_size != report.runs[comparison.baseline].world_size)
        row[8] = Cell(comparison.efficiency, FormatPercent);
      if (rows.size() <= kMostRows && std::ranges::find(methods, comparison.method) == methods.end())
        methods.push_back(comparison.method);
    }
    if (std::any_of(row.begin() + 1, row.end() - 1, [](const std::string& cell) { return !cell.empty(); }))
      rows.push_back(std::move(row));
  }
  if (rows.size() == 1 || (rows.size() == 2 && report.runs.size() > 1)) return;
  page.Section("Runs");
  WriteTable(std::move(rows), 1, page);
  if (!methods.empty()) page.Paragraph("Speed-up compares " + Join(methods, "; or ") + ".", 2, Style::kDim);
}

void WriteDisputes(const Report& report, Page& page) {
  size_t written = 0;
  for (const RunSummary& run : report.runs) {
    if (!run.step_estimate || !run.step_estimate->disputed_by || ++written > kMostNotes) continue;
    if (written == 1) page.Section("Step times that disagree");
    const Reading& taken = run.step_estimate->taken;
    const Reading& other = *run.step_estimate->disputed_by;
    page.Paragraph(fmt::format("A step takes {} by {}, and {} by {}. Neither supports a cause or a comparison.",
                               FormatSeconds(taken.seconds), Describe(taken.gauge), FormatSeconds(other.seconds),
                               Describe(other.gauge)),
                   2);
    WriteQuote(taken.source, page);
    WriteQuote(other.source, page);
  }
}

// Of the recorded run that the first finding is about, or else of the last.
void WriteRanks(const Report& report, Page& page) {
  const bool has_blamed = !report.findings.empty() && !report.findings[0].runs.empty();
  if (report.runs.empty()) return;
  const RunSummary& run = has_blamed ? report.runs[report.findings[0].runs[0]] : report.runs.back();
  if (!run.is_recorded) return WriteTracedRanks(run, page);
  Rows rows = {{"rank", "host", "step", "data", "forward", "backward", "comm.", "optimizer", "rest"}};
  for (const RankSummary& rank : run.ranks)
    AddPhaseCells(rank.seconds, rows.emplace_back(std::vector{std::to_string(rank.rank), rank.host}));
  page.Section("Where a step goes", "milliseconds");
  WriteTable(std::move(rows), 2, page);
  WriteGroups(run, page);
  WriteWholeRun(run, page);
}

// Several recordings that differ in a few settings get a row each.
bool WriteSweep(const Report& report, Page& page) {
  constexpr size_t kMostColumns = 4;
  const std::vector<Comparison>& all = report.comparisons;
  if (all.size() < 2 || !std::ranges::all_of(report.runs, &RunSummary::is_recorded)) return false;
  std::vector<Difference> varied;
  for (const Comparison& comparison : all) {
    for (const Difference& difference : comparison.differences) {
      if (difference.bears_on_speed && std::ranges::count(varied, difference.key, &Difference::key) == 0)
        varied.push_back(difference);
    }
  }
  if (varied.empty() || varied.size() > kMostColumns) return false;
  Rows rows = {{"run"}, {ShortName(report, report.runs[all[0].baseline].name, page)}};
  for (const Difference& setting : varied) {
    rows[0].push_back(setting.key);
    rows[1].push_back(setting.baseline.value_or("-"));
  }
  for (const Comparison& comparison : all) {
    rows.push_back({rows.size() > kMostRows ? "" : ShortName(report, report.runs[comparison.other].name, page)});
    for (const Difference& setting : varied) {
      const auto own = std::ranges::find(comparison.differences, setting.key, &Difference::key);
      rows.back().push_back((own == comparison.differences.end() ? setting.baseline : own->other).value_or("-"));
    }
  }
  page.Section("Differences", "that may bear on speed");
  WriteTable(std::move(rows), 1, page);
  return true;
}

// Of the run that the first finding is about, or else of the first comparison. The table of runs has the sizes.
void WriteDifferences(const Report& report, Page& page) {
  if (report.comparisons.empty() || WriteSweep(report, page)) return;
  const std::vector<size_t> blamed = report.findings.empty() ? std::vector<size_t>() : report.findings[0].runs;
  const auto of_blamed = std::ranges::find(report.comparisons, blamed.empty() ? 0 : blamed[0], &Comparison::other);
  const Comparison& comparison = of_blamed == report.comparisons.end() ? report.comparisons[0] : *of_blamed;
  Rows rows = {{"", ShortName(report, report.runs[comparison.baseline].name, page),
                ShortName(report, report.runs[comparison.other].name, page)}};
  size_t hidden = 0;
  for (const Difference& difference : comparison.differences) {
    // An option that is off in one run and absent in the other changes nothing.
    const bool is_off =
        difference.baseline.value_or("false") == "false" && difference.other.value_or("false") == "false";
    if (is_off || IsOneOf(difference.key, {"world size", "hosts"})) continue;
    if (rows.size() > kMostDifferences) {
      ++hidden;
      continue;
    }
    rows.push_back({(difference.bears_on_speed ? "* " : "  ") + difference.key, difference.baseline.value_or("-"),
                    difference.other.value_or("-")});
  }
  if (rows.size() == 1 && (!comparison.grown_phase || comparison.changes)) return;
  page.Section("Differences", rows.size() == 1 ? "" : "* may bear on speed");
  if (comparison.grown_phase)
    page.Paragraph(fmt::format("The phase that grew is {}, by {} a step.", *comparison.grown_phase,
                               FormatSeconds(comparison.grown_seconds)),
                   2);
  if (rows.size() > 1) page.Table(std::move(rows), 3);
  if (hidden > 0) page.Paragraph(fmt::format("and {} more, in --json", hidden), 4, Style::kDim);
}

void WriteLinks(const Report& report, Page& page) {
  if (report.links.empty()) return;
  Rows rows = {{"from", "to", "rate", "round trip"}};
  std::vector<Link> links = report.links;
  // Where not all can be shown, the slowest are those that matter.
  if (links.size() > kMostRows)
    std::ranges::stable_sort(links, {}, [](const Link& link) { return link.bits_per_second.value_or(HUGE_VAL); });
  for (const Link& link : links) {
    rows.push_back({link.from, link.to, Cell(link.bits_per_second, FormatBitsPerSecond),
                    Cell(link.latency_seconds, FormatSeconds)});
  }
  page.Section("Links");
  WriteTable(std::move(rows), 2, page);
}

void WriteHarmless(const Report& report, Page& page) {
  bool is_first = true;
  for (const Finding& finding : report.findings) {
    if (finding.confidence != Confidence::kHarmless) continue;
    if (std::exchange(is_first, false)) {
      page.Section("Harmless");
    }
    page.Paragraph(finding.summary, 2);
    WriteEvidence(finding, page);
  }
}

void WriteInputs(const Report& report, Page& page) {
  double read = 0;
  double skipped = 0;
  size_t cut = 0;
  page.Footer();
  for (const InputSummary& input : report.inputs) {
    (input.skipped ? skipped : read) += static_cast<double>(input.files);
    if (input.unreadable)
      page.Paragraph(fmt::format("Could not read {}: {}.", input.path, input.skipped.value_or("")), 0, Style::kYellow);
    if (input.warning && ++cut <= kMostNotes)
      page.Paragraph(fmt::format("Read only part of {}: {}.", input.path, *input.warning), 0, Style::kYellow);
  }
  if (cut > kMostNotes)
    page.Paragraph(fmt::format("Read only part of {} more; --json says why.", cut - kMostNotes), 0, Style::kYellow);
  std::vector<std::string> notes = {
      fmt::format("Read {}{}.", Plural(read, "file"), skipped > 0 ? " and skipped " + Whole(skipped) : "")};
  notes.insert(notes.end(), report.decisions.begin(),
               report.decisions.begin() + std::min<ptrdiff_t>(std::ssize(report.decisions), kMostNotes));
  page.Paragraph(Join(notes, " "), 0, Style::kDim);
}

}  // namespace

std::string ShortName(const Report& report, const std::string& name, const Page& page) {
  size_t start = 0;
  for (size_t slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    const std::string folder = name.substr(0, slash + 1);
    if (std::ranges::all_of(report.runs, [&](const RunSummary& other) { return other.name.starts_with(folder); }))
      start = slash + 1;
  }
  return report.runs.size() > 1 && page.Clean(name) == name ? name.substr(start) : name;
}

void AddPhaseCells(const PhaseSeconds& seconds, std::vector<std::string>& row) {
  const auto milliseconds = [](double value) { return FormatNumber(std::round(value * 1e4) / 10); };
  for (const Phase phase :
       {Phase::kStep, Phase::kData, Phase::kForward, Phase::kBackward, Phase::kCommunication, Phase::kOptimizer})
    row.push_back(Cell(seconds[phase], milliseconds));
  row.push_back(Cell(seconds.Rest(), milliseconds));
}

void WriteFindings(const Report& report, Page& page) {
  if (report.gate && report.shows_gate) WriteGate(*report.gate, page);
  for (const Finding& finding : report.findings) {
    if (finding.confidence != Confidence::kHarmless) WriteFinding(finding, page);
  }
  OfferTuning(report, page);
  if (!report.runs.empty() && report.runs.back().fix) WriteFix(*report.runs.back().fix, page);
  WritePlaces(report, page);
}

void WriteDetails(const Report& report, Page& page) {
  if (report.IsForecast()) {
    if (page.HasCharts() && !report.forecast->withheld) page.Section("Set-ups");
    return WriteForecast(*report.forecast, page);
  }
  if (report.hosts.empty() || report.runs.size() > 1) WriteRuns(report, page);
  WriteDisputes(report, page);
  const bool has_changes = !report.comparisons.empty() && report.comparisons[0].changes;
  if (!has_changes || report.runs.back().is_recorded) WriteRanks(report, page);
  WriteDifferences(report, page);
  if (has_changes) WriteChanges(*report.comparisons[0].changes, page);
  WriteHosts(report, page);
  WriteLinks(report, page);
  if (report.forecast) {
    page.Section("What to expect");
    page.Paragraph(HeadlineOf(*report.forecast), 2);
    WriteForecast(*report.forecast, page);
  }
  WriteHarmless(report, page);
  if (!report.next_steps.empty()) {
    page.Section("Not checked");
    for (const NextStep& step : report.next_steps) WriteAdvice(step.question, step.advice, page);
  }
  WriteExports(report, page);
  if (!report.inputs.empty()) WriteInputs(report, page);
}

}  // namespace paceline
