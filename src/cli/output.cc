#include "cli/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "checks/registry.h"
#include "report/json.h"
#include "report/terminal.h"

namespace paceline {
namespace {

bool Fails(const Report& report, std::string_view level) {
  if (level == "problem") return report.verdict == Verdict::kProblem;
  if (level == "regression") return report.has_regression;
  if (level == "undecided") return report.verdict != Verdict::kHealthy;
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    if (finding.confidence == Confidence::kHarmless) return false;
    return level == "suspect" || level == finding.id || (level == "cause" && finding.confidence == Confidence::kCause);
  });
}

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

bool UsesColour(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && Variable("NO_COLOR").empty() && Variable("TERM") != "dumb";
}

void Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error(fmt::format("cannot write the result: {}", std::strerror(errno)));
  }
}

void CheckFailOn(const ReportOptions& options) {
  for (const std::string& level : options.fail_on) {
    const bool is_id =
        std::ranges::any_of(AllChecks(), [&](const Check& check) { return check.explanation.id == level; });
    if (!is_id && !IsOneOf(level, {"cause", "suspect", "problem", "undecided"})) {
      throw Error(
          fmt::format("--fail-on cannot be '{}'. Give cause, suspect, problem, undecided or a finding's id.", level));
    }
  }
}

int Deliver(const Report& report, const ReportOptions& options) {
  Print(options.json ? RenderJson(report) : RenderTerminal(report, UsesColour(stdout)));
  return std::ranges::any_of(options.fail_on, [&](const std::string& level) { return Fails(report, level); })
             ? kExitFindings
             : kExitDone;
}

}  // namespace paceline
