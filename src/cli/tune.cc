#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/output.h"
#include "cli/redaction.h"
#include "host/own_credentials.h"
#include "launch/recorded_launch.h"
#include "launch/run_folder.h"
#include "launch/setting_variables.h"
#include "launch/this_process.h"
#include "report/terminal_page.h"
#include "tune/coordinator.h"
#include "tune/local_trial.h"
#include "tune/tuned_file.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

volatile std::sig_atomic_t interrupting_signal = 0;

void CatchInterruptions() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup's stays ignored.
    if (std::signal(signal, [](int number) { interrupting_signal = number; }) == SIG_IGN && signal == SIGHUP)
      std::signal(signal, SIG_IGN);
  }
}

void Say(const std::string& text) { fmt::print(stderr, "paceline: {}\n", Printable(text)); }

// Without the agent, nothing would stop a trial before it saves.
void CheckCommand(const std::vector<std::string>& command) {
  if (command.empty()) throw Error("give the launch command after --, as in: paceline tune -- torchrun train.py");
  const std::string_view program = BaseName(command[0]);
  const auto has = [&](std::initializer_list<std::string_view> options) {
    return std::ranges::any_of(command, [&](const std::string& word) { return IsOneOf(Before(word, "="), options); });
  };
  if (IsOneOf(program, {"deepspeed", "mpirun", "mpiexec"}) &&
      has({"--hostfile", "-hostfile", "-H", "--host", "-host"}) && !has({"--no_ssh"}))
    throw Error(
        "tuning cannot follow a job to other hosts. Start `paceline tune` on each, as with torchrun or deepspeed "
        "--no_ssh.");
  if (IsRemoteLauncher(program))
    throw Error(
        fmt::format("tuning cannot follow {0} to where the job runs. Put `paceline tune` last, as in: {0} ... paceline "
                    "tune -- python train.py",
                    program));
}

void WriteTuned(const fs::path& file, const fs::path& home, const TunedFile& tuned) {
  std::error_code ignored;
  fs::copy_file(file, home / "earlier-tuned.json", ignored);  // The user may have edited it.
  WriteFile(file, FormatTunedFile(tuned));
}

void PrintReport(const TuneResult& result, const fs::path& file, const TuneOptions& options) {
  std::string text = PrintableLines(result.text);
  TerminalPage page(UsesColour(stdout));
  if (!result.settings.empty()) {
    std::vector<std::string> words = {"paceline run --tuned", ShellQuote(file.string()), "--"};
    std::ranges::transform(options.command, std::back_inserter(words), ShellQuote);
    page.Paragraph("To train with these settings, start this on each host:");
    page.Command(WithoutCredentials(Join(words, " ")), 2);
    text += "\n";
  }
  Print(text + page.text());
}

}  // namespace

int TuneCommand(TuneOptions options, bool json) {
  CheckCommand(options.command);
  AgentFolder();
  ReserveStandardStreams();
  const fs::path home = MakeRunFolder(options.out);
  const fs::path file = options.out / kTunedFileName;
  CheckReplaceable(file, "{", "a file of settings");
  std::ofstream(home / ".started").flush();  // A trial may overwrite no checkpoint that is older than this.
  TunedFile tuned{.launch = DescribeLaunch(options.command)};
  options.tell = Say;
  options.is_interrupted = [] { return interrupting_signal != 0; };
  CatchInterruptions();
  Say(
      fmt::format("Tuning launches this command several times, for up to {} in all. Each trial stops before its first "
                  "checkpoint, and trackers stay offline. The job's output goes to {}. Ctrl-C keeps the best so far.",
                  FormatSeconds(std::chrono::duration<double>(options.budget).count()), home.string()));

  const TuneResult result = Tune(options, home);
  if (result.failure.empty() || !result.settings.empty()) {
    tuned = {result.settings, result.speedup, tuned.launch, result.job};
    WriteTuned(file, home, tuned);
    Say(fmt::format("Wrote {}.", file.string()));
  }
  if (!result.failure.empty()) {
    Say(result.failure);
  } else if (json) {
    Print(result.json);
  } else {
    PrintReport(result, file, options);
  }
  return interrupting_signal != 0 ? 128 + interrupting_signal : result.failure.empty() ? kExitDone : kExitBadUsage;
}

void ApplyTunedFile(const std::string& path, bool redacts, LaunchOptions& options) {
  const TunedFile file = ReadTunedFile(path);
  options.tuned = file.settings;
  if (options.compression != Compression::kNone) options.tuned.erase(tunable::kCompress.name);
  try {
    VariablesFor(options.tuned);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot use {}: {}", path, error.what()));
  }
  const Filter filter = redacts ? MessageRedactor({path}) : Filter();
  const auto say = [&](const std::string& text) { Say(Filtered(text, filter)); };
  if (options.tuned.empty()) return say(fmt::format("{} has no settings, so the job runs as it is.", path));
  say(fmt::format("Applying {} from {}.{}", FormatSettings(options.tuned), path,
                  EffectOf(options.tuned) == Effect::kLossy ? " Compression is lossy." : ""));
  for (const std::string& change : FindChanges(file, options.command))
    say(fmt::format("warning: the tuned settings may no longer fit, since {}.", change));
  for (const auto& [key, value] : file.job)
    options.tuned_job += fmt::format("{}={}\n", Printable(key), Printable(value));
}

}  // namespace paceline
