#include "cli/arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "checks/registry.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/known_values.h"
#include "cli/output.h"
#include "cli/redaction.h"
#include "launch/recorded_launch.h"
#include "report/page.h"
#include "tune/options.h"

namespace paceline {
namespace {

CLI::Option* AddKnownFlag(CLI::App& command, const KnownFlag& flag, KnownValues& known) {
  const std::string name(flag.name);
  const auto keep = [&known, name](const std::string& value) { known[name] = value; };
  return command.add_option_function<std::string>(name, keep, std::string(flag.help))
      ->type_name(std::string(flag.example));
}

// No names stand for all.
void AddKnownFlags(CLI::App& command, KnownValues& known, std::initializer_list<std::string_view> names = {}) {
  for (const KnownFlag& flag : KnownFlags()) {
    if (names.size() == 0 || IsOneOf(flag.name, names))
      AddKnownFlag(command, flag, known)->group("What the input does not say");
  }
}

void AddDuration(CLI::App& command, const std::string& name, std::chrono::milliseconds& duration, double least_seconds,
                 const std::string& help) {
  static constexpr double kLongestSeconds = 1e6;
  const auto keep = [&duration, name, least_seconds](const std::string& value) {
    const std::optional<double> seconds = ParseSeconds(value);
    if (!seconds || *seconds < least_seconds)
      throw Error(fmt::format("{} cannot be '{}'. Give a time such as 30 or 5m.", name, value));
    duration = std::chrono::milliseconds(std::lround(1000 * std::min(*seconds, kLongestSeconds)));
  };
  command.add_option_function<std::string>(name, keep, fmt::format("{} ({})", help, duration.count() / 1000))
      ->type_name("SECONDS");
}

// With its name left out, the option would take the next one for it, such as --redact.
const CLI::Validator kNamesFile(
    [](const std::string& value) {
      return value == "-" || value.starts_with("--") ? fmt::format("needs a file's name, not '{}'", value) : "";
    },
    "");

void AddRedact(CLI::App& command, ReportOptions& options) {
  command.add_flag("--redact", options.redact,
                   "Hide hosts, addresses, users, paths and the values of unknown settings");
}

void AddSharingOptions(CLI::App& command, ReportOptions& options, bool has_json = true) {
  CLI::Option* markdown =
      command.add_flag("--markdown", options.markdown, "Print the report as Markdown, for a bug report");
  if (has_json) command.add_flag("--json", options.json, "Print the report as JSON")->excludes(markdown);
  command.add_option("--html", options.html, "Also write it as a page with charts")
      ->type_name("FILE")
      ->check(kNamesFile);
  AddRedact(command, options);
}

void AddExamples(CLI::App& command, const std::vector<std::string>& lines) {
  command.footer("Examples:\n  " + Join(lines, "\n  "));
}

void AddFailOn(CLI::App& command, ReportOptions& options) {
  command.add_option("--fail-on", options.fail_on, "Exit 1 on: cause, suspect, problem, undecided, or an id")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("WHAT");
}

void AddReportOptions(CLI::App& command, ReportOptions& options) {
  AddSharingOptions(command, options);
  AddFailOn(command, options);
}

void AddThreshold(CLI::App& command, ReportOptions& options) {
  const auto keep = [&options](const std::string& value) {
    const bool is_percent = value.ends_with('%');
    const std::optional<double> number = ParseNumber(value.substr(0, value.size() - is_percent));
    // A bare 10 might mean 10% or 10 times.
    if (!(number > 0) || (!is_percent && *number >= 1))
      throw Error(fmt::format("--threshold cannot be '{}'. Give a share such as 10% or 0.1.", value));
    options.threshold = *number / (is_percent ? 100 : 1);
  };
  command.add_option_function<std::string>("--threshold", keep, "How much slower B may be, for --fail-on regression")
      ->type_name("10%");
}

void AddTop(CLI::App& app, ReportOptions& options, int& status) {
  CLI::App& top = *app.add_subcommand("top", "Watch a recorded job while it runs");
  const CLI::Option* path =
      top.add_option("PATH", "Its folder; by default that of the newest running job")->type_name("");
  const CLI::Option* once = top.add_flag("--once")->description("Print the view once, and end");
  top.add_flag("--json", options.json, "Print the report as JSON once, and end");
  AddExamples(top, {"paceline top", "paceline top paceline-runs --once --json"});
  top.callback([&, path, once] {
    status = TopCommand(path->empty() ? "" : path->as<std::string>(), once->count() > 0, options);
  });
}

std::map<std::string, Compression> Compressions() {
  std::map<std::string, Compression> known = {{"auto", Compression::kAuto}};
  for (const MethodSpec& spec : kMethods) {
    if (spec.is_option) known[NameOf(Fixed(spec.id))] = Fixed(spec.id);
  }
  return known;
}

void AddCompress(CLI::App& command, Compression& compression, const std::string& help) {
  const auto keep = [&compression](const std::string& value) {
    if (!Compressions().contains(value))
      throw Error(fmt::format("--compress cannot be '{}'. Give auto, 16, 8, 4, 2 or 1.", value));
    compression = Compressions().at(value);
  };
  command.add_option_function<std::string>("--compress", keep, help)->type_name("auto|BITS");
}

void AddRun(CLI::App& app, LaunchOptions& options, ReportOptions& output) {
  CLI::App& run = *app.add_subcommand("run", "Record a job, with no change to its script, and say what slows it");
  run.add_option("--out", options.out, "Where to make the recording's folder")
      ->type_name("DIR")
      ->default_val("paceline-runs")
      ->check(kNamesFile);
  run.add_option("--steps", options.steps, "Stop the job after this many steps")
      ->type_name("N")
      ->check(CLI::Range(1, 1000000000).description(""));
  run.add_flag("--profile", options.profile, "Also capture three steps with torch.profiler");
  run.add_flag("--fix", options.fix, "Make it faster in ways that keep its mathematics");
  AddCompress(run, options.compression, "Also send 16, 8, 4, 2 or 1 bits a value between hosts. This is lossy");
  const CLI::Option* tuned = run.add_option("--tuned", "Apply the settings that `paceline tune` has written")
                                 ->type_name("FILE")
                                 ->check(kNamesFile);
  AddDuration(run, "--stall-timeout", options.watch.stall_timeout, 0,
              "Say where each rank is if none makes progress for this long; 0 for never");
  run.add_flag("--kill-on-stall", options.watch.kills_on_stall, "Then also end the job, with status 124");
  AddSharingOptions(run, output, false);
  run.add_option("--json", output.json_file, "Also write it as JSON")->type_name("FILE")->check(kNamesFile);
  AddFailOn(run, output);
  AddExamples(run, {"paceline run --steps 50 -- torchrun --nproc-per-node 2 train.py",
                    "paceline run --compress auto -- torchrun --nnodes 2 ... train.py",
                    "srun paceline run --stall-timeout 2m -- python train.py"});
  run.callback([&, tuned] {
    if (options.command.empty())
      throw Error("give the launch command after --, as in: paceline run -- torchrun train.py");
    if (!tuned->empty()) ApplyTunedFile(tuned->as<std::string>(), output.redact, options);
    RunCommand(options, output);
  });
}

CLI::App& AddTune(CLI::App& app, TuneOptions& options, ReportOptions& output) {
  CLI::App& tune = *app.add_subcommand("tune", "Try settings in short runs of a job, and keep those that win");
  tune.add_flag("--lossy", options.allows_lossy, "Also try fewer bits between hosts");
  AddDuration(tune, "--budget", options.budget, 1, "The time for all trials");
  tune.add_option("--out", options.out, "Where to write tuned.json and the trials")
      ->type_name("DIR")
      ->default_val("paceline-tune")
      ->check(kNamesFile);
  tune.add_flag("--json", output.json, "Print the report as JSON");
  AddExamples(tune, {"paceline tune -- torchrun --nproc-per-node 2 train.py",
                     "srun paceline tune --lossy --budget 30m -- python train.py",
                     "paceline run --tuned paceline-tune/tuned.json -- torchrun ... train.py"});
  return tune;
}

CLI::App& AddPredict(CLI::App& app, std::vector<std::string>& paths, PredictOptions& options, ReportOptions& output) {
  const CLI::Validator is_count = CLI::Range(1, 4096).description("");
  CLI::App& predict = *app.add_subcommand("predict", "Say what more hosts or a faster link would give");
  predict.add_option("PATH", paths, "A recording or a log; or give --params and --step")->type_name("");
  AddSharingOptions(predict, output);
  predict.add_flag("--fix", options.fixes, "Plan for `paceline run --fix`");
  AddCompress(predict, options.compression, "Plan for `paceline run --compress`");
  predict.add_option("--hosts", options.hosts, "Hosts to plan for")->type_name("2")->check(is_count);
  predict.add_option("--gpus-per-host", options.ranks_per_host, "Ranks on each; by default as in the input")
      ->type_name("1")
      ->check(is_count);
  AddExamples(predict, {"paceline predict paceline-runs --hosts 2 --link 1gbit",
                        "paceline predict --params 22M --step 0.45s --link 10gbit"});
  AddKnownFlags(predict, output.known, {"--link", "--backend", "--params", "--step"});
  return predict;
}

CLI::App& AddProbe(CLI::App& app, std::vector<std::string>& paths, ProbeRequest& request, ReportOptions& options) {
  CLI::App& probe = *app.add_subcommand("probe", "Check these machines and their links, before training");
  probe.add_option("PATH", paths, "A recording or a log of the job on one host, for the speed-up to expect")
      ->type_name("");
  constexpr const char* kAsTorchrun = "As for torchrun; not needed under torchrun, srun or mpirun";
  for (const auto& [name, example, help] : {std::array<std::string, 3>{"nnodes", "2", "Hosts in all"},
                                            {"node-rank", "0", "This host's number, from 0"},
                                            {"master-addr", "HOST", "The first host"},
                                            {"master-port", "29500", "Its port"},
                                            {"nproc-per-node", "N", "Ranks on this host; by default one for each GPU"},
                                            {"rdzv-endpoint", "HOST:PORT", "The first host and its port"},
                                            {"rdzv-backend", "c10d", "Node ranks are then given out"},
                                            {"rdzv-id", "ID", "Has no effect"}}) {
    std::string old_name = name;
    std::ranges::replace(old_name, '-', '_');
    const auto keep = [&request, key = name](const std::string& value) { request.place[key] = value; };
    probe.add_option_function<std::string>("--" + name, keep, help)->type_name(example)->group(kAsTorchrun);
    if (old_name != name) probe.add_option_function<std::string>("--" + old_name, keep)->group("");
  }
  probe
      .add_flag_callback(
          "--standalone", [&] { request.place["standalone"]; }, "Check only this host")
      ->group(kAsTorchrun);
  AddDuration(probe, "--timeout", request.probe.timeout, 0.1, "How long to wait for a host, or an all-reduce");
  probe.add_option("--token", request.probe.token, "A secret that all hosts must share")
      ->type_name("TEXT")
      ->envname("PACELINE_TOKEN");
  probe.add_option("--python", request.probe.python, "The job's Python; by default the one on the PATH")
      ->type_name("FILE");
  probe.add_flag_callback(
      "--no-torch", [&] { request.probe.uses_torch = false; }, "Leave out the part that needs torch");
  probe.add_option("--out", request.out, "Save the result, for diagnose and predict")
      ->type_name("FILE")
      ->check(kNamesFile);
  AddReportOptions(probe, options);
  AddKnownFlags(probe, options.known, {"--backend", "--params", "--step"});
  AddExamples(probe, {"paceline probe", "paceline probe --nnodes 2 --node-rank 0 --master-addr 10.0.0.1",
                      "srun --nodes 4 paceline probe --params 22M --step 0.45s"});
  return probe;
}

const std::vector<std::string> kShells = {"bash", "zsh", "fish"};

std::vector<CommandWords> WordsOf(const CLI::App& app) {
  std::vector<std::string> ids;
  for (const Check& check : AllChecks()) ids.emplace_back(check.explanation.id);
  std::map<std::string, std::vector<std::string>> values = {{"--backend", {"nccl", "gloo"}},
                                                            {"--fail-on", {"cause", "suspect", "problem", "undecided"}},
                                                            {"explain", ids},
                                                            {"completion", kShells}};
  for (const auto& [name, compression] : Compressions()) values["--compress"].push_back(name);
  values["--fail-on"].insert(values["--fail-on"].end(), ids.begin(), ids.end());
  std::vector<CommandWords> commands;
  for (const CLI::App* command : app.get_subcommands({})) {
    CommandWords& words = commands.emplace_back(
        CommandWords{command->get_name(), command->get_description(), {}, values[command->get_name()]});
    for (const CLI::Option* option : command->get_options()) {
      if (option->nonpositional() && !option->get_group().empty())
        words.options.push_back({option->get_name(), option->get_description(), option->get_expected_min() > 0,
                                 values[option->get_name()]});
    }
  }
  return commands;
}

// The arguments are searched for --redact, since the parser may have failed before it came to that.
int Fail(std::string_view plain, const std::vector<std::string>& arguments) {
  const bool redacts = std::ranges::count(arguments, "--redact") > 0;
  const std::string filtered = Filtered(plain, redacts ? MessageRedactor(arguments) : Filter());
  std::string_view message = filtered;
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
  AddKnownFlags(diagnose, options.known);
  AddExamples(diagnose, {"paceline diagnose logs/ job.slurm iperf.txt",
                         "paceline diagnose one-gpu.log two-hosts.log --params 22M --link 1gbit",
                         "paceline diagnose paceline-runs --html report.html --redact"});
  diagnose.callback([&] { status = DiagnoseCommand(paths, options); });

  std::string baseline;
  std::string other;
  CLI::App& compare = *app.add_subcommand("compare", "Say why run B is slower than run A");
  compare.add_option("A", baseline, "The baseline: a file or a folder")->required()->type_name("");
  compare.add_option("B", other, "The other run")->required()->type_name("");
  AddReportOptions(compare, options);
  AddThreshold(compare, options);
  AddKnownFlags(compare, options.known);
  AddExamples(compare, {"paceline compare before/ after/", "paceline compare old.log new.log --fail-on regression"});
  compare.callback([&] { status = CompareCommand(baseline, other, options); });

  LaunchOptions launch;
  AddRun(app, launch, options);
  // The job's own words are no business of the parser's, which would split `[a,b]`.
  if (argc > 1 && IsOneOf(argv[1], {"run", "tune"})) {
    char** separator = std::find(argv, argv + argc, std::string_view("--"));
    launch.command.assign(std::min(separator + 1, argv + argc), argv + argc);
    argc = static_cast<int>(separator - argv);
  }
  AddTop(app, options, status);
  TuneOptions tuning{.command = launch.command};
  AddTune(app, tuning, options).callback([&] { status = TuneCommand(tuning, options.json); });
  PredictOptions plan;
  AddPredict(app, paths, plan, options).callback([&] { status = PredictCommand(paths, plan, options); });

  ProbeRequest request;
  AddProbe(app, paths, request, options).callback([&] { status = ProbeCommand(paths, request, options); });

  std::string id;

  CLI::App& explain = *app.add_subcommand("explain", "Say what a finding means, or list them all");
  explain.add_option("ID", id, "Such as slow-network")->type_name("");
  explain.add_flag("--json", options.json, "Print as JSON");
  explain.add_flag("--markdown", options.markdown, "Print as a page of the manual");
  AddExamples(explain, {"paceline explain", "paceline explain slow-rank"});
  explain.callback([&] { status = ExplainCommand(id, options.json, options.markdown); });

  std::string out;
  CLI::App& to_trace = *app.add_subcommand("export", "Write a recording as a trace for Perfetto's viewer");
  to_trace.add_option("PATH", paths, "The recording's folder; of several, the latest counts")
      ->required()
      ->type_name("");
  to_trace.add_option("--out", out, "Where to write it; by default to standard output")
      ->type_name("FILE")
      ->transform([](const std::string& value) { return value == "-" ? "" : value; })
      ->check(kNamesFile);
  AddRedact(to_trace, options);
  AddExamples(to_trace, {"paceline export paceline-runs --out trace.json"});
  to_trace.callback([&] { status = ExportCommand(paths, out, options.redact); });

  std::string shell;
  CLI::App& completion =
      *app.add_subcommand("completion", "Print the script that lets a shell complete these commands");
  completion.add_option("SHELL", shell, "bash, zsh or fish")
      ->required()
      ->check(CLI::IsMember(kShells).description(""))
      ->type_name("");
  AddExamples(completion, {"source <(paceline completion bash)", "paceline completion fish | source"});
  completion.callback([&] {
    Print(CompletionScript(shell, WordsOf(app)));
    status = kExitDone;
  });
  AddExamples(app,
              {"paceline diagnose logs/", "paceline run --steps 50 -- torchrun train.py", "paceline probe --help"});

  const std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  try {
    if (argc > 1 && argv[1][0] != '-' &&
        app.get_subcommands([&](CLI::App* command) { return command->check_name(argv[1]); }).empty())
      throw Error(fmt::format("there is no command '{}'. See `paceline --help`.", argv[1]));
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) fmt::print(stderr, "{}", app.help());
    return status;
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    return Fail(fmt::format("{}\nSee `paceline --help`.", error.what()), arguments);
  } catch (const Error& error) {
    return Fail(error.what(), arguments);
  } catch (const std::bad_alloc&) {
    return Fail("out of memory. Give fewer files at once; docs/limits.md says what each kind needs.", {});
  }
}

}  // namespace paceline
