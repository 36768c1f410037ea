// The text files in a wandb run's folder: its config, its metadata and the summary of its metrics.

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/flat_json.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/trackers/tracked_run.h"
#include "importers/trackers/trackers.h"

namespace paceline {
namespace {

constexpr size_t kLargestFileBytes = 8 << 20;
constexpr size_t kDeepestConfig = 16;
constexpr size_t kLongestKeyBytes = 200;
// `_runtime` includes the start-up, which outweighs the steps of a shorter run.
constexpr double kShortestRuntimeSeconds = 60;
constexpr double kFewestSteps = 10;

// wandb writes block style only: `KEY:`, and below it `value:` with a scalar, a list or a mapping.
void ReadConfig(std::string_view text, TrackedRun& run) {
  std::vector<std::pair<size_t, std::string_view>> keys;  // With their indents.
  for (; !text.empty(); text = After(text, "\n")) {
    const std::string_view line = Before(text, "\n");
    const std::string_view entry = Trim(line, " \r");
    if (entry.empty() || entry.starts_with('#')) continue;
    const bool is_item = entry.starts_with("- ");
    // A list's items may stand at the indent of its key.
    const size_t indent = line.find_first_not_of(' ') + is_item;
    while (!keys.empty() && keys.back().first >= indent) keys.pop_back();
    if (keys.size() == kDeepestConfig) continue;
    keys.emplace_back(indent, is_item ? "0" : Trim(Before(entry, ":"), "\"'").substr(0, kLongestKeyBytes));
    const std::string_view value = Trim(is_item ? entry.substr(2) : After(entry, ": "), "\"'");
    if (keys.size() < 2 || keys[1].second != "value" || value.empty()) continue;
    std::string name(keys[0].second);
    for (size_t i = 2; i < keys.size(); ++i) name.append(".").append(keys[i].second);
    run.AddOption(name, value);
  }
}

// Its count of GPUs is the machine's, not the job's.
void ReadMetadata(const FlatJson& json, TrackedRun& run) {
  const std::string_view python = json.Text("python");
  run.AddSetting(SettingKind::kVersion, "Python", python.substr(python.rfind(' ') + 1));
  run.AddSetting(SettingKind::kHardware, kGpuModel, json.Text("gpu"));
  std::string_view flag;
  for (const auto& [path, word] : json.leaves()) {
    if (!path.starts_with("args.")) continue;
    if (Contains(word, "=") && (flag.empty() || word.starts_with("--"))) {
      run.AddOption(Trim(Before(word, "="), "-+"), After(word, "="));
    } else if (!word.starts_with("--")) {
      run.AddOption(flag, word);
    }
    flag = word.starts_with("--") && !Contains(word, "=") ? Trim(word, "-") : "";
  }
}

void ReadSummary(const FlatJson& json, TrackedRun& run) {
  std::string_view counter;
  double steps = 0;
  for (const auto& [name, text] : json.leaves()) {
    const std::optional<double> value = ParseNumber(text);
    if (!value) continue;
    run.NoteMetric(name, *value);
    if (RankAsCounter(name) > RankAsCounter(counter))
      std::tie(counter, steps) = std::tuple(std::string_view(name), *value);
  }
  const double runtime = json.Number("_runtime").value_or(0);
  if (run.EmitClosing(steps) || runtime < kShortestRuntimeSeconds || steps < kFewestSteps) return;
  // A script's own `step` may begin again with each epoch.
  if (!Contains(counter, "global_step") && steps < json.Number("_step")) return;
  run.Quoting(fmt::format("_runtime: {:g}, {}: {:.0f}", runtime, counter, steps))
      .Emit(Measure::kStepSeconds, runtime / steps, Basis::kStated);
}

enum class TextKind { kNone, kConfig, kMetadata, kSummary };

// A copy that was downloaded or attached has a name such as `config (1).yaml` or `wandb-summary.json.txt`.
TextKind KindByName(std::string_view path) {
  const std::string name = Lower(BaseName(path));
  if (Contains(name, "wandb-summary")) return TextKind::kSummary;
  if (Contains(name, "wandb-metadata")) return TextKind::kMetadata;
  return Contains(name, "config") && Contains(name, ".yaml") ? TextKind::kConfig : TextKind::kNone;
}

}  // namespace

bool IsWandbText(std::string_view name, std::string_view head) {
  const TextKind kind = KindByName(name);
  if (kind != TextKind::kConfig) return kind != TextKind::kNone && Trim(head, " \r\n").starts_with('{');
  static const Pattern config(R"(^(?:(?:#[^\n]*|---|)\r?\n)*(?:wandb_version: 1|\S[^\n]*:\r?\n +(?:desc|value):))");
  return config.Matches(head);
}

ScanResult ReadWandbText(std::string_view name, ByteSource& source, FactSink& sink) {
  std::string text;
  for (std::string_view chunk = source.Next(); !chunk.empty(); chunk = source.Next()) {
    if ((text += chunk).size() > kLargestFileBytes) {
      throw Error(
          fmt::format("it is over {}, which is the limit for wandb's text files", FormatBytes(kLargestFileBytes)));
    }
  }
  ScanResult result{.formats = {std::string(kWandb)}};
  TrackedRun run(sink, result.limits);
  if (const TextKind kind = KindByName(name); kind == TextKind::kConfig) {
    ReadConfig(text, run);
  } else {
    (kind == TextKind::kSummary ? ReadSummary : ReadMetadata)(FlatJson(text), run);
  }
  return result;
}

}  // namespace paceline
