// Launch commands, at a prompt, in a job script or in the middle of a sentence, with the variables set before them.

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/command.h"
#include "importers/job/option_names.h"
#include "importers/job/shell_words.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr size_t kMostVariables = 1024;
constexpr size_t kLongestCommandBytes = 64 << 10;
enum Trigger { kDirective, kAssignment, kProgram };

std::optional<double> IfKnown(int count) { return count > 0 ? std::optional<double>(count) : std::nullopt; }

class LaunchCommandImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {
        "^#SBATCH ", R"(^[\s+$]*(?:export +\w+|[A-Z_][A-Z\d_]*)=|\$ export )",
        R"((?:^|[\s/`>])(?:python[\d.]* +(?:-|\S+\.py|"[^"]+\.py|\\)|(?:torchrun|deepspeed|srun|mpirun|mpiexec) +(?:[-$\\]|\S+\.py|python|torchrun))"
        R"(|accelerate launch|docker run|dist_train\.sh |yolo \w|fairseq-train |llamafactory-cli train |swift (?:sft|pt|rlhf) ))"};
  }
  bool InBlock() const override { return !first_line_.empty(); }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (!InBlock()) {
      if (triggered[0] == kDirective) return ReadDirective(line);
      // A shell repeats the command in its notice that the command has died.
      static const Pattern notice(R"(: line \d+: +\d+ [A-Z][a-z]+)");
      if (notice.Matches(line.text)) return kNotMine;
      const std::string_view text = Trim(line.text);
      if (StartsWithAny(text, {"File ", "#", "usage:"}) || ContainsAny(text, {"echo ", "cmd = ", "Command '"}))
        return kNotMine;
      first_line_ = KeptLine(line);
    }
    static const Pattern windows_prompt(R"(^(?:\(\S+\) )?(?:PS )?[A-Z]:\\[^>]*>)");
    text_ += windows_prompt.ReplaceAll(line.text, "");
    if (line.text.ends_with('\\')) {
      if (text_.size() < kLongestCommandBytes) return kNotMine;
      line.limits->Note("a command of", kLongestCommandBytes, "bytes");
    }
    return ReadCommands();
  }

  void Finish() override {
    if (InBlock()) ReadCommands();
    if (!has_launched_) EmitExported();
  }

 private:
  struct Exported {
    KeptLine line;
    std::string name;
  };

  std::string_view ReadDirective(const Line& line) {
    const std::vector<std::string> words = ShellWords(After(line.text, "#SBATCH"), {});
    for (size_t i = 0; i < words.size(); ++i) {
      std::string name(Trim(Before(words[i], "="), "-"));
      std::ranges::replace(name, '-', '_');
      const bool is_joined = Contains(words[i], "=");
      if (is_joined || i + 1 < words.size())
        ApplySlurmOption(name, is_joined ? After(words[i], "=") : words[i + 1], batch_);
    }
    if (batch_line_.empty() && batch_.launch.hosts > 0) batch_line_ = KeptLine(line);
    if (batch_.launch.hosts > 0)
      variables_["SLURM_NNODES"] = variables_["SLURM_JOB_NUM_NODES"] = std::to_string(batch_.launch.hosts);
    return "sbatch";
  }

  std::string_view ReadCommands() {
    const KeptLine kept = std::exchange(first_line_, {});
    const Line line = *kept;
    const std::string text = std::exchange(text_, {});
    const std::vector<std::string> all_words = ShellWords(text, variables_);
    std::span<const std::string> words = all_words;
    bool found = false;
    while (std::optional<Command> command = TakeCommand(words)) {
      EmitCommand(line, *command);
      found = true;
    }
    if (found) {
      NoteLongVariables(text, *line.limits);
      return "launch-command";
    }
    for (const std::string& word : all_words) {
      if (!IsAssignment(word)) continue;
      const std::string name(Before(word, "="));
      if (variables_.size() >= kMostVariables && !variables_.contains(name)) {
        line.limits->Note("", kMostVariables, "shell variables");
        continue;
      }
      variables_[name] = After(word, "=");
      std::erase_if(exported_, [&](const Exported& earlier) { return earlier.name == name; });
      exported_.push_back({kept, name});
      found |= StartsWithAny(name, {"NCCL_", "GLOO_", "TORCH_", "CUDA_", "OMP_", "MASTER_"});
    }
    return found ? "variables" : kNotMine;
  }

  void NoteLongVariables(std::string_view command, LimitsPassed& limits) const {
    for (const auto& [name, value] : variables_) {
      if (value.size() > kLongestExpansionBytes && ContainsAny(command, {"$" + name, "${" + name}))
        limits.Note("a command with a variable of", kLongestExpansionBytes, "bytes");
    }
  }

  // These trainers start torchrun themselves, with its options in variables.
  void TakeSizesFromVariables(Command& command) const {
    const auto value_of = [&](const std::string& name) -> std::string {
      const auto own =
          std::ranges::find_if(command.variables, [&](const auto& variable) { return variable.first == name; });
      return own != command.variables.end() ? own->second : variables_.contains(name) ? variables_.at(name) : "";
    };
    Launch& launch = command.launch;
    if (const std::optional<int> hosts = ParseInt(value_of("NNODES"))) launch.hosts = *hosts;
    launch.ranks_per_host = ParseInt(value_of("NPROC_PER_NODE")).value_or(-1);
    launch.host_index = ParseInt(value_of("NODE_RANK")).value_or(-1);
    launch.master = value_of("MASTER_ADDR");
  }

  // Completes the command from its script's #SBATCH lines and from the options of a script that starts its own ranks.
  void Complete(Command& command) const {
    Launch& launch = command.launch;
    if (launch.on_every_host && launch.hosts < 0) launch.hosts = batch_.launch.hosts;
    if (launch.launcher == "srun") {
      if (launch.ranks_per_host < 0) launch.ranks_per_host = batch_.launch.ranks_per_host;
      if (command.world_size < 0) command.world_size = batch_.world_size;
    }
    if (command.cpus_per_task < 0) command.cpus_per_task = batch_.cpus_per_task;
    const bool spawns = std::ranges::any_of(
        command.options, [](const auto& option) { return option.first == "multiprocessing_distributed"; });
    for (const auto& [name, value] : command.options) {
      if (name.ends_with("backend") && IsOneOf(value, {"nccl", "gloo"})) launch.backend = value;
      if (name == "world_size") (spawns ? launch.hosts : command.world_size) = ParseInt(value).value_or(-1);
      if (name == "dist_url") launch.master = Before(After(value, "//"), ":");
      if (IsOneOf(name, {"machine_rank", "node_rank"}) || (spawns && name == "rank"))
        launch.host_index = ParseInt(value).value_or(-1);
    }
    if (IsOneOf(launch.launcher, {"llamafactory-cli", "swift"})) TakeSizesFromVariables(command);
    if (const auto master = variables_.find("MASTER_ADDR"); launch.master.empty() && master != variables_.end()) {
      launch.master = master->second;
    }
    if (launch.launcher == "accelerate" && launch.hosts < 0 && command.world_size > 0 && !launch.on_every_host)
      launch.hosts = 1;
  }

  void EmitCommand(const Line& line, Command& command) {
    Complete(command);
    line.Emit(command.launch, Basis::kConfigured);
    line.Emit(Measure::kWorldSize, IfKnown(command.world_size), Basis::kConfigured);
    line.Emit(Measure::kHosts, IfKnown(command.launch.hosts), Basis::kConfigured);
    line.Emit(Measure::kRanksPerHost, IfKnown(command.launch.ranks_per_host), Basis::kConfigured);
    if (command.cpus_per_task > 0) {
      const int tasks =
          command.launch.launcher == "srun" ? command.launch.ranks_per_host : batch_.launch.ranks_per_host;
      line.Emit(Measure::kCpus, command.cpus_per_task * std::max(1.0, static_cast<double>(tasks)), Basis::kConfigured);
    }
    for (const auto& [name, value] : command.variables) EmitVariable(line, name, value, Basis::kConfigured);
    for (const auto& [name, value] : command.options) EmitAnyOption(line, name, value, Basis::kConfigured);
    EmitExported();
    has_launched_ = true;
  }

  // Exports stay in force for every later command of the same shell.
  void EmitExported() const {
    for (const Exported& exported : exported_) {
      EmitVariable(*exported.line, exported.name, variables_.at(exported.name), Basis::kConfigured);
    }
    if (batch_line_.empty()) return;
    const int tasks =
        batch_.world_size > 0 ? batch_.world_size : ToInt(1.0 * batch_.launch.hosts * batch_.launch.ranks_per_host);
    (*batch_line_)
        .Emit(Event{.kind = EventKind::kBatchScript, .number = batch_.launch.hosts, .expected = std::max(tasks, -1)},
              Basis::kConfigured);
  }

  KeptLine first_line_;
  std::string text_;
  ShellVariables variables_;
  std::vector<Exported> exported_;
  Command batch_;
  KeptLine batch_line_;
  bool has_launched_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeLaunchCommandImporter() { return std::make_unique<LaunchCommandImporter>(); }

}  // namespace paceline
