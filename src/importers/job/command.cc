#include "importers/job/command.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

using WordSpan = std::span<const std::string>;

std::string_view WithoutPunctuation(std::string_view word) { return Trim(word, ".,)"); }

bool IsScript(std::string_view word) {
  word = WithoutPunctuation(word);
  return word.ends_with(".py") || word.ends_with("_perf");
}

bool IsPython(std::string_view program) {
  return program.starts_with("python") && program.find_first_not_of("0123456789.", 6) == std::string_view::npos;
}

bool IsProgram(std::string_view word) {
  const std::string_view program = BaseName(word);
  return IsPython(program) ||
         IsOneOf(program, {"torchrun", "accelerate", "deepspeed", "srun", "mpirun", "mpiexec", "docker",
                           "nvidia-docker", "dist_train.sh", "yolo", "fairseq-train", "llamafactory-cli", "swift"});
}

bool IsFlag(std::string_view word) { return word.size() > 1 && word[0] == '-' && !IsDigit(word[1]); }

std::string_view Take(WordSpan& words) {
  const std::string_view word = words.front();
  words = words.subspan(1);
  return word;
}

// `--name=value`, `--name value`, `-N2`, or a switch, whose value is `true`.
std::pair<std::string, std::string> TakeFlag(WordSpan& words) {
  const std::string_view word = Take(words);
  std::string name(Trim(Before(word, "="), "-"));
  std::ranges::replace(name, '-', '_');
  if (Contains(word, "=")) return {name, std::string(WithoutPunctuation(After(word, "=")))};
  if (name.size() > 1 && word[1] != '-' && IsDigit(name[1])) return {name.substr(0, 1), name.substr(1)};
  const bool has_value = !words.empty() && !IsFlag(words[0]) && !IsScript(words[0]) && !IsProgram(words[0]) &&
                         words[0] != ";" && !word.ends_with('.');
  return {name, has_value ? std::string(Take(words)) : "true"};
}

std::pair<std::string, std::string> SplitAssignment(std::string_view word) {
  return {std::string(Before(word, "=")), std::string(After(word, "="))};
}

// `2`, or the lower bound of `1:4`.
int CountIn(std::string_view value) { return ParseInt(Before(value, ":")).value_or(-1); }

void ApplyLauncherOption(std::string_view name, const std::string& value, Command& command) {
  Launch& launch = command.launch;
  if (IsOneOf(name, {"nnodes", "num_machines", "num_nodes"})) launch.hosts = CountIn(value);
  if (IsOneOf(name, {"nproc_per_node", "num_gpus", "npernode", "N", "ppn"})) launch.ranks_per_host = CountIn(value);
  if (IsOneOf(name, {"node_rank", "machine_rank"})) launch.host_index = CountIn(value);
  if (IsOneOf(name, {"master_addr", "main_process_ip", "rdzv_endpoint"})) launch.master = Before(value, ":");
  if (IsOneOf(name, {"num_processes", "np", "n"})) command.world_size = CountIn(value);
  if (IsOneOf(name, {"mixed_precision", "gradient_accumulation_steps", "cpu", "shm_size", "ipc"})) {
    command.options.emplace_back(name, value);
  }
  if (name == "multi_gpu" || name == "gpus") command.options.emplace_back("device", "cuda");
  if (IsOneOf(name, {"x", "e", "env"}) && IsAssignment(value)) command.variables.push_back(SplitAssignment(value));
  if (IsOneOf(name, {"H", "host", "hosts"})) launch.hosts = static_cast<int>(Split(value, ",").size());
  if (name == "include") {  // DeepSpeed's `a:0,1@b:0,1`.
    launch.hosts = static_cast<int>(Split(value, "@").size());
    if (Contains(value, ":")) command.world_size = launch.hosts + static_cast<int>(std::ranges::count(value, ','));
  }
  if (name == "hostfile" && launch.hosts == 1) launch.hosts = -1;
}

// The script's arguments end where the words stop looking like arguments, since prose or output may follow.
void TakeScriptOptions(WordSpan& words, Command& command) {
  while (!words.empty() && words[0] != ";" && !IsProgram(words[0]) && !StartsWithAny(words[0], {">", "2>"})) {
    const std::string& word = words[0];
    if (IsFlag(word)) {
      command.options.push_back(TakeFlag(words));
    } else if (Contains(word, "=")) {
      command.options.push_back(SplitAssignment(Take(words)));
    } else if (Contains(word, "/") || word.ends_with(".yaml") || word.ends_with(".py") || word.ends_with(".json")) {
      command.options.emplace_back("config", Take(words));
    } else if (words.size() > 1 && (ContainsAny(WithoutPunctuation(word), {"_", "."}) || word == "DTYPE")) {
      command.options.emplace_back(word, words[1]);
      words = words.subspan(2);
    } else if (IsOneOf(word, {"train", "fit", "detect", "segment"}) || ParseInt(word)) {
      Take(words);
    } else {
      return;
    }
  }
}

// Takes `python [-u] [-m module]`. Returns the launcher's name, or `python` for a plain script.
std::string TakePython(WordSpan& words, Command& command) {
  while (!words.empty() && IsOneOf(words[0], {"-u", "-O", "-B"})) Take(words);
  if (words.size() < 2 || words[0] != "-m") return "python";
  const std::string& module = words[1];
  words = words.subspan(2);
  if (module == "torch.distributed.run") return "torchrun";
  if (module.ends_with("launch")) return module;
  if (Contains(module, "train")) command.launch.script = module;
  return "python";
}

// Takes one program and its own options. Returns whether the script has been reached.
bool TakeProgram(WordSpan& words, Command& command) {
  Launch& launch = command.launch;
  std::string program(BaseName(Take(words)));
  if (IsPython(program)) program = TakePython(words, command);
  if (program == "accelerate" && (words.empty() || Take(words) != "launch")) return false;
  const bool has_verb = IsOneOf(program, {"llamafactory-cli", "swift"});
  if (has_verb && (words.empty() || !IsOneOf(Take(words), {"train", "sft", "pt", "rlhf"}))) return false;
  if (has_verb || IsOneOf(program, {"yolo", "fairseq-train"})) launch.script = program;
  if (program == "dist_train.sh" && words.size() > 1) {
    launch = {.launcher = program, .script = words[0], .ranks_per_host = CountIn(words[1])};
    words = words.subspan(2);
  }
  const bool is_wrapper = IsOneOf(program, {"srun", "mpirun", "mpiexec", "python"}) || program.ends_with("docker");
  if (!is_wrapper) {
    // The tasks of an outer srun or mpirun are launchers, one for each host.
    command.world_size = launch.ranks_per_host = program == "dist_train.sh" ? launch.ranks_per_host : -1;
    if (!launch.on_every_host && !has_verb && !IsOneOf(program, {"accelerate", "yolo", "fairseq-train"}))
      launch.hosts = 1;
  }
  launch.on_every_host |= IsOneOf(program, {"srun", "mpirun", "mpiexec"});
  if (launch.launcher.empty() || launch.launcher.ends_with("docker") || !is_wrapper) launch.launcher = program;

  while (launch.script.empty() && !words.empty() && words[0] != ";" && !IsProgram(words[0])) {
    if (IsScript(words[0])) {
      launch.script = BaseName(WithoutPunctuation(Take(words)));
    } else if (IsOneOf(words[0], {"-m", "--module"}) && !is_wrapper && words.size() > 1) {
      launch.script = words[1];
      words = words.subspan(2);
    } else if (IsFlag(words[0])) {
      const auto [name, value] = TakeFlag(words);
      program == "srun" ? ApplySlurmOption(name, value, command) : ApplyLauncherOption(name, value, command);
    } else if (IsAssignment(words[0])) {
      command.variables.push_back(SplitAssignment(Take(words)));
    } else if (program.ends_with("docker") || (launch.on_every_host && is_wrapper && program != "python")) {
      Take(words);  // An image, or a further wrapper.
    } else {
      return false;
    }
  }
  return !launch.script.empty();
}

}  // namespace

bool IsAssignment(std::string_view word) {
  const std::string_view name = Before(word, "=");
  return !name.empty() && name.size() < word.size() && !IsDigit(name[0]) && std::ranges::all_of(name, IsWordChar);
}

void ApplySlurmOption(std::string_view name, std::string_view value, Command& command) {
  const int count = CountIn(Before(value, "-"));
  if (count < 0) return;
  if (IsOneOf(name, {"nodes", "N"})) command.launch.hosts = count;
  if (IsOneOf(name, {"ntasks", "n"})) command.world_size = count;
  if (IsOneOf(name, {"ntasks_per_node", "tasks_per_node"})) command.launch.ranks_per_host = count;
  if (IsOneOf(name, {"cpus_per_task", "c"})) command.cpus_per_task = count;
}

std::optional<Command> TakeCommand(WordSpan& words) {
  Command command;
  while (!words.empty()) {
    if (!IsProgram(words[0])) {
      const std::string_view word = Take(words);
      if (IsAssignment(word)) {
        command.variables.push_back(SplitAssignment(word));
      } else if (!IsOneOf(word, {"bash", "sh", "nohup", "time", "env"})) {
        command = {};
      }
    } else if (TakeProgram(words, command)) {
      TakeScriptOptions(words, command);
      return command;
    }
  }
  return std::nullopt;
}

}  // namespace paceline
