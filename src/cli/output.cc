#include "cli/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "checks/registry.h"
#include "cli/files.h"
#include "cli/redaction.h"
#include "diagnosis/chart_data.h"
#include "host/host_facts.h"
#include "report/html.h"
#include "report/json.h"
#include "report/markdown.h"
#include "report/terminal.h"

namespace paceline {
namespace {

bool Fails(const Report& report, std::string_view level) {
  if (level == "problem") return report.verdict == Verdict::kProblem;
  if (level == "regression" && report.gate)
    return report.gate->result == GateResult::kRegression || report.gate->result == GateResult::kFailedRun;
  if (level == "regression") return report.has_regression;
  if (level == "undecided") return report.verdict != Verdict::kHealthy;
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    if (finding.confidence == Confidence::kHarmless) return false;
    return level == "suspect" || level == finding.id || level == finding.former_id ||
           (level == "cause" && finding.confidence == Confidence::kCause);
  });
}

// Some inputs number their text only to keep it in order.
void DropUncitableLines(Report& report) {
  std::set<std::string_view> files;
  for (const InputSummary& input : report.inputs) {
    if (!input.has_lines) files.insert(input.path);
  }
  for (Finding& finding : report.findings) {
    for (Source& source : finding.evidence) source.line = files.contains(source.file) ? 0 : source.line;
  }
}

}  // namespace

bool UsesColour(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && Variable("NO_COLOR").empty() && Variable("TERM") != "dumb";
}

std::string PrintableLines(std::string_view text) {
  std::string printable;
  for (; !text.empty(); text = After(text, "\n")) printable += Printable(Before(text, "\n")) + "\n";
  return printable;
}

void Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error(fmt::format("cannot write the result: {}", std::strerror(errno)));
  }
}

void CheckOptions(const ReportOptions& options) {
  if (!options.html.empty()) CheckReplaceable(options.html, kHtmlStart, "a web page");
  if (!options.json_file.empty()) CheckReplaceable(options.json_file, "{\n  \"schema\"", "a report");
  for (const std::string& level : options.fail_on) {
    const bool is_id =
        std::ranges::any_of(AllChecks(), [&](const Check& check) { return check.explanation.id == level; });
    if (!is_id && !IsOneOf(level, {"cause", "suspect", "problem", "undecided"})) {
      throw Error(
          fmt::format("--fail-on cannot be '{}'. Give cause, suspect, problem, undecided or a finding's id.", level));
    }
  }
}

int Deliver(const Study& study, Report report, const ReportOptions& options, bool colour,
            const std::function<void(std::string_view)>& print) {
  DropUncitableLines(report);
  const Filter filter = options.redact ? Redact(study, report) : Filter();
  print(options.json       ? RenderJson(report, filter)
        : options.markdown ? RenderMarkdown(report, filter)
                           : RenderTerminal(report, colour, filter));
  if (!options.html.empty()) WriteFile(options.html, RenderHtml(report, MakeChartData(study, report), filter));
  if (!options.json_file.empty()) WriteFile(options.json_file, RenderJson(report, filter));
  if (std::ranges::any_of(options.fail_on, [&](const std::string& level) { return Fails(report, level); }))
    return kExitFindings;
  const bool is_unjudged = report.gate && report.gate->result == GateResult::kIncomparable &&
                           std::ranges::count(options.fail_on, "regression") > 0;
  return is_unjudged ? kExitBadUsage : kExitDone;
}

}  // namespace paceline
