#include "cli/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "checks/registry.h"
#include "control/secrets.h"
#include "host/host_facts.h"
#include "report/json.h"
#include "report/terminal.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

bool Fails(const Report& report, std::string_view level) {
  if (level == "problem") return report.verdict == Verdict::kProblem;
  if (level == "regression") return report.has_regression;
  if (level == "undecided") return report.verdict != Verdict::kHealthy;
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    if (finding.confidence == Confidence::kHarmless) return false;
    return level == "suspect" || level == finding.id || (level == "cause" && finding.confidence == Confidence::kCause);
  });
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

void CheckReplaceable(const fs::path& file, std::string_view start, std::string_view kind) {
  std::error_code ignored;
  if (fs::is_other(file, ignored)) return;
  if (fs::is_directory(file, ignored)) throw Error(fmt::format("cannot write {}: it is a folder", file.string()));
  if (access(file.has_parent_path() ? file.parent_path().c_str() : ".", W_OK) != 0)
    throw Error(fmt::format("cannot write {}: {}", file.string(), std::strerror(errno)));
  if (const std::string head = ReadSmallFile(file); !head.empty() && !Lower(head).starts_with(start))
    throw Error(fmt::format("{} is there already, and is not {}. Choose another name.", file.string(), kind));
}

void WriteFile(const fs::path& file, std::string_view text) {
  std::error_code error;
  const bool is_in_place = fs::is_other(file, error) || fs::is_symlink(file, error);
  const fs::path draft = is_in_place ? file : file.parent_path() / (".paceline-" + RandomName(8));
  std::ofstream stream(draft, std::ios::binary);
  (stream << text).flush();
  error.assign(stream ? 0 : errno, std::generic_category());
  if (!error && !is_in_place) fs::rename(draft, file, error);
  if (!error) return;
  if (std::error_code ignored; !is_in_place) fs::remove(draft, ignored);
  throw Error(fmt::format("cannot write {}: {}", file.string(), error.message()));
}

void CheckOptions(const ReportOptions& options) {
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
