#include "cli/arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/known_values.h"
#include "launch/recorded_launch.h"
#include "report/page.h"

namespace paceline {
namespace {

CLI::Option* AddKnownFlag(CLI::App& command, const KnownFlag& flag, KnownValues& known) {
  const std::string name(flag.name);
  const auto keep = [&known, name](const std::string& value) { known[name] = value; };
  return command.add_option_function<std::string>(name, keep, std::string(flag.help))
      ->type_name(std::string(flag.example));
}

void AddReportOptions(CLI::App& command, ReportOptions& options) {
  command.add_flag("--json", options.json, "Print the report as JSON");
  command.add_option("--fail-on", options.fail_on, "Exit 1 on: cause, suspect, problem, undecided, or an id")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("WHAT");
  for (const KnownFlag& flag : KnownFlags())
    AddKnownFlag(command, flag, options.known)->group("What the input does not say");
}

void AddCompress(CLI::App& command, Compression& compression, const std::string& help) {
  const auto keep = [&compression](const std::string& value) {
    for (const Compression known :
         {Compression::kAuto, Compression::k16Bits, Compression::k8Bits, Compression::k4Bits}) {
      if (NameOf(known) == value) compression = known;
    }
    if (NameOf(compression) != value || value.empty())
      throw Error(fmt::format("--compress cannot be '{}'. Give auto, 16, 8 or 4.", value));
  };
  command.add_option_function<std::string>("--compress", keep, help)->type_name("auto|16|8|4");
}

void AddRun(CLI::App& app, LaunchOptions& options) {
  CLI::App& run = *app.add_subcommand("run", "Record a job, with no change to its script, and say what slows it");
  run.add_option("--out", options.out, "Where to make the recording's folder")
      ->type_name("DIR")
      ->default_val("paceline-runs");
  run.add_option("--steps", options.steps, "Stop the job after this many steps")
      ->type_name("N")
      ->check(CLI::Range(1, 1000000000).description(""));
  run.add_flag("--profile", options.profile, "Also capture three steps with torch.profiler");
  run.add_flag("--fix", options.fix, "Make it faster in ways that keep its mathematics");
  AddCompress(run, options.compression, "Also send fewer bits between hosts. This is lossy");
  run.footer(
      "The usual launch command follows `--`:\n  paceline run --steps 50 -- torchrun --nproc-per-node 2 train.py");
  run.callback([&] {
    if (options.command.empty())
      throw Error("give the launch command after --, as in: paceline run -- torchrun train.py");
    RunCommand(options);
  });
}

CLI::App& AddPredict(CLI::App& app, std::vector<std::string>& paths, PredictOptions& options) {
  const CLI::Validator is_count = CLI::Range(1, 4096).description("");
  CLI::App& predict = *app.add_subcommand("predict", "Say what more hosts or a faster link would give");
  predict.add_option("PATH", paths, "A recording or a log; or give --params and --step")->type_name("");
  predict.add_flag("--json", options.json, "Print as JSON");
  AddCompress(predict, options.compression, "Plan for `paceline run --compress`");
  predict.add_option("--hosts", options.hosts, "Hosts to plan for")->type_name("2")->check(is_count);
  predict.add_option("--gpus-per-host", options.ranks_per_host, "Ranks on each; by default as in the input")
      ->type_name("1")
      ->check(is_count);
  for (const KnownFlag& flag : KnownFlags()) {
    if (IsOneOf(flag.name, {"--link", "--backend", "--params", "--step"})) AddKnownFlag(predict, flag, options.known);
  }
  return predict;
}

int Fail(std::string_view message) {
  std::string_view lead = "paceline: ";
  for (size_t end = 0; end != std::string_view::npos; message.remove_prefix(end + 1)) {
    end = message.find('\n');
    fmt::print(stderr, "{}{}\n", std::exchange(lead, ""), Printable(message.substr(0, end)));
  }
  return kExitBadUsage;
}

}  // namespace

int RunCommandLine(int argc, char** argv) {
  CLI::App app("Tells you why a distributed PyTorch job is slow or stuck.", "paceline");
  app.set_version_flag("--version", "paceline " PACELINE_VERSION);
  app.require_subcommand(0, 1);
  int status = kExitBadUsage;
  ReportOptions options;

  std::vector<std::string> paths;
  CLI::App& diagnose = *app.add_subcommand("diagnose", "Say what is wrong, from the logs that you have");
  diagnose.add_option("PATH", paths, "Files, folders, or - for a paste")->required()->type_name("");
  AddReportOptions(diagnose, options);
  diagnose.callback([&] { status = DiagnoseCommand(paths, options); });

  std::string baseline;
  std::string other;
  CLI::App& compare = *app.add_subcommand("compare", "Say why run B is slower than run A");
  compare.add_option("A", baseline, "The baseline: a file or a folder")->required()->type_name("");
  compare.add_option("B", other, "The other run")->required()->type_name("");
  AddReportOptions(compare, options);
  compare.callback([&] { status = CompareCommand(baseline, other, options); });

  LaunchOptions launch;
  AddRun(app, launch);
  // The job's own words are no business of the parser's, which would split `[a,b]`.
  if (argc > 1 && std::string_view(argv[1]) == "run") {
    char** separator = std::find(argv, argv + argc, std::string_view("--"));
    launch.command.assign(std::min(separator + 1, argv + argc), argv + argc);
    argc = static_cast<int>(separator - argv);
  }
  PredictOptions plan;
  AddPredict(app, paths, plan).callback([&] { status = PredictCommand(paths, plan); });

  std::string id;
  bool markdown = false;
  CLI::App& explain = *app.add_subcommand("explain", "Say what a finding means, or list them all");
  explain.add_option("ID", id, "Such as slow-network")->type_name("");
  explain.add_flag("--json", options.json, "Print as JSON");
  explain.add_flag("--markdown", markdown, "Print as a page of the manual");
  explain.callback([&] { status = ExplainCommand(id, options.json, markdown); });

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) fmt::print(stderr, "{}", app.help());
    return status;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(fmt::format("{}\nSee `paceline --help`.", error.what()));
  } catch (const Error& error) {
    return Fail(error.what());
  }
}

}  // namespace paceline
