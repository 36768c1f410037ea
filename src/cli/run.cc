#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/error.h"
#include "base/signal_names.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/redaction.h"
#include "diagnosis/diagnose.h"
#include "host/host_facts.h"
#include "ingest/inputs.h"
#include "ingest/runs.h"
#include "launch/recorded_launch.h"
#include "launch/run_folder.h"
#include "launch/supervisor.h"
#include "launch/this_process.h"
#include "recording/watch_format.h"
#include "report/terminal.h"
#include "report/terminal_page.h"

namespace paceline {
namespace {

// Tells other hosts that they may print a report under --redact.
constexpr std::string_view kRedactedMark = "\nThis report is redacted.\n";

// Standard output is the job's.
void Tell(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

bool Runs(const std::vector<std::string>& command, std::initializer_list<std::string_view> programs) {
  return std::ranges::any_of(command,
                             [&](const std::string& word) { return IsOneOf(BaseName(Before(word, " ")), programs); });
}

void ExplainSilence(const std::vector<std::string>& command, int wait_status, bool redacts, TerminalPage& page) {
  if (WIFSIGNALED(wait_status)) {
    page.Paragraph(
        fmt::format("paceline: no rank reported before the command died of {}.", SignalName(WTERMSIG(wait_status))));
  } else if (Runs(command, {"docker", "podman", "singularity", "apptainer", "enroot"})) {
    page.Paragraph(
        "paceline: no rank reported. The agent does not cross into a container by itself. Carry it in, and name the "
        "folder afterwards:");
    page.Command(
        fmt::format(
            R"(docker run -v {} -v "$PWD/recorded:/recorded" -e PYTHONPATH=/paceline/boot -e PACELINE_FOLDER=/recorded IMAGE COMMAND...)",
            ShellQuote((redacts ? "AGENT_FOLDER" : AgentFolder().string()) + ":/paceline")),
        2);
    page.Command("paceline diagnose recorded", 2);
  } else if (Runs(command, {"ssh", "pdsh", "kubectl", "sbatch", "srun", "mpirun", "mpiexec"})) {
    page.Paragraph(
        "paceline: no rank reported. The agent does not cross to another host by itself. Put `paceline run` last, just "
        "before the training command:");
    page.Command("ssh HOST paceline run -- torchrun ...", 2);
    page.Command("srun paceline run -- python train.py", 2);
  } else if (wait_status != 0) {
    page.Paragraph(
        fmt::format("paceline: no rank reported before the command failed with status {}.", WEXITSTATUS(wait_status)));
  } else {
    page.Paragraph(
        "paceline: no rank reported. No process joined a group or called backward; or Python ran with -E, -I or -S, in "
        "a container, or with PYTHONPATH replaced.");
  }
}

std::pair<Study, Report> DiagnoseFolder(const std::filesystem::path& folder) {
  std::vector<InputSummary> inputs;
  Study study = MakeStudy(MakeRuns(ReadInputs({folder.string()}, inputs), {}));
  Report report = Diagnose(study);
  report.inputs = std::move(inputs);
  return {std::move(study), std::move(report)};
}

// Only the hang: how fast the job ran until then can wait for its end. It has no colour, as other hosts print it too.
std::string DescribeStall(const std::filesystem::path& folder, const ReportOptions& output) {
  try {
    auto [study, whole] = DiagnoseFolder(folder);
    if (!whole.stalled_seconds) return "";
    std::erase_if(whole.findings, [](const Finding& finding) { return finding.kind != FindingKind::kStops; });
    if (!whole.findings.empty()) whole.next_steps.clear();
    const Filter filter = output.redact ? Redact(study, whole) : Filter();
    return RenderTerminal({.headline = whole.headline,
                           .findings = whole.findings,
                           .places = whole.places,
                           .next_steps = whole.next_steps},
                          false, filter) +
           std::string(output.redact ? kRedactedMark : "");
  } catch (const std::exception& error) {
    return fmt::format("no rank has made progress for some time, and there is no report: {}\n",
                       Before(output.redact ? MessageRedactor({folder})(error.what()) : error.what(), "\n"));
  }
}

// Our own notes name folders and hosts.
std::string Note(const std::string& text, const LaunchOptions& options, const ReportOptions& output,
                 const std::string& peer = "") {
  return output.redact ? MessageRedactor({options.out, output.html, output.json_file}, {peer})(text) : text;
}

// A folder's own name is only a time, so under --redact the user can still tell which one is meant.
std::string ShownFolder(const std::filesystem::path& folder, const ReportOptions& output) {
  const bool is_private = output.redact && folder.parent_path() != "paceline-runs";
  return (is_private ? "OUT" / folder.filename() : folder).string();
}

// Only the host that wrote a report knows which of its words are private.
std::string Relay(const std::string& report, const ReportOptions& output) {
  if (!output.redact || report.empty() || report.ends_with(kRedactedMark)) return report;
  return "The first host has the report. It is not shown here, since that host runs without --redact.\n";
}

// Returns the status that --fail-on asks for.
int ReportOn(const LaunchOptions& options, const LaunchResult& result, const ReportOptions& output) {
  TerminalPage page(UsesColour(stderr));
  const auto note = [&](const std::string& text) { page.Paragraph(Note(text, options, output, result.sent.host)); };
  if (FilesIn(result.folder, {kRecordingExtension, kWatchExtension}).empty()) {
    std::error_code ignored;
    std::filesystem::remove(result.folder, ignored);
    ExplainSilence(options.command, result.wait_status, output.redact, page);
    Tell(page.text());
    return kExitBadUsage;
  }
  if (!result.sent.host.empty() && result.sent.failure.empty()) {
    note(fmt::format("paceline: sent the recording to {}, which reports on all ranks.", result.sent.host));
    Tell(page.text());
    return kExitDone;
  }
  const auto [study, report] = DiagnoseFolder(result.folder);
  if (!result.sent.host.empty())
    note(fmt::format("paceline: could not send to {}: {}.", result.sent.host, result.sent.failure));
  page.Paragraph("To see this again:");
  page.Command("paceline diagnose " + ShellQuote(ShownFolder(result.folder, output)), 2);
  return Deliver(study, report, output, UsesColour(stderr), [&](std::string_view rendered) {
    Tell(fmt::format("\n{}{}", result.was_killed ? "" : rendered, page.text()));
  });
}

bool EndsWell(Child& child) {
  std::optional<int> status;
  while (!status) status = child.Wait(std::chrono::seconds(1));
  return *status == 0;
}

bool IsStream(const std::string& path) {
  std::error_code ignored;
  return StartsWithAny(path, {"/dev/", "/proc/"}) || std::filesystem::is_symlink(path, ignored);
}

}  // namespace

void RunCommand(LaunchOptions options, const ReportOptions& output) {
  // A launch script may hold `paceline run`. In a trial, the agent must stay the tuner's.
  if (!Variable("PACELINE_TRIAL").empty()) Become(options.command);
  CheckOptions(output);
  if (std::ranges::count(output.fail_on, "regression") > 0)
    throw Error("a regression needs two runs. Record both, and use `paceline compare A B --fail-on regression`.");
  options.watch.describe = [&](const std::filesystem::path& folder) { return DescribeStall(folder, output); };
  options.watch.relay = [&](const std::string& report) { return Relay(report, output); };
  options.watch.tell = [&](const std::string& text) {
    Tell(PrintableLines(text.starts_with("paceline: ") ? Note(text, options, output) : text));
  };
  const auto observe = [&](Child& child) {
    const LaunchResult result = RunRecorded(options, child);
    // The job's own failure comes first. A gate does not pass without its report.
    const bool gates = !output.fail_on.empty() && (result.folder.empty() ? EndsWell(child) : result.ended_well);
    if (gates) child.ReplaceStatus(kExitBadUsage);
    try {
      const int status = result.folder.empty() ? kExitBadUsage : ReportOn(options, result, output);
      if (gates) child.ReplaceStatus(status);
    } catch (const std::exception& error) {
      Tell(fmt::format("paceline: no report: {}\n", Printable(Before(Note(error.what(), options, output), "\n"))));
    }
  };
  Supervise({.command = options.command,
             .observe = observe,
             .variables_without_observer = VariablesWithoutRecording(options),
             .observer_needs_descriptors = IsStream(output.html) || IsStream(output.json_file)});
}

}  // namespace paceline
