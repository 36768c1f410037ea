// Settings in a printed config: YAML, JSON, Python source, an argparse Namespace or the output of `env`.

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kNamespace, kVariable, kOption, kCall };

void ReadNamespace(const Line& line) {
  static const Pattern argument(R"((\w+)=('[^']*'|\[[^\]]*\]|[^,()]+))");
  static const Pattern override_pair(R"('([\w.]+)', '([^']*)')");
  for (const Match& match : argument.FindAll(After(line.text, "Namespace("))) {
    if (match[1] != "opts") {
      EmitAnyOption(line.Quoting(match[0]), match[1], match[2], Basis::kConfigured);
      continue;
    }
    for (const Match& pair : override_pair.FindAll(match[2])) {
      EmitAnyOption(line.Quoting(pair[0]), pair[1], pair[2], Basis::kConfigured);
    }
  }
}

ptrdiff_t StartOfSecondWord(std::string_view text) {
  const auto first = std::find_if_not(text.begin(), text.end(), IsSpace);
  return std::find_if_not(std::find_if(first, text.end(), IsSpace), text.end(), IsSpace) - text.begin();
}

std::string_view Read(const Line& line, const Triggered& triggered) {
  static const Pattern assignment(R"(([A-Za-z_][\w.]*)["']?\]? ?[=:] *["']?([\w.^=,/-]*\w))");
  static const Pattern anomaly_call(R"(detect_anomaly\((?:True)?\))");
  if (Trim(line.text).starts_with('#')) return kNotMine;
  if (triggered[0] == kNamespace) {
    ReadNamespace(line);
    return "config";
  }
  bool found = false;
  if (triggered.back() == kCall) {
    if (anomaly_call.Matches(line.text)) found = EmitOption(line, kDetectAnomaly, "true", Basis::kConfigured);
    if (Contains(line.text, "convert_sync_batchnorm("))
      found = EmitOption(line, kSyncBatchNorm, "true", Basis::kConfigured);
    const std::string_view backend = Trim(After(line.text, "init_process_group("), "\"'").substr(0, 4);
    found |= EmitOption(line, kBackend, backend, Basis::kConfigured);
  }
  const bool has_braces = Contains(line.text, "{");
  const ptrdiff_t second_word = StartOfSecondWord(line.text);
  for (std::string_view rest = line.text; const auto match = assignment.Find(rest);) {
    const std::string_view name = (*match)[1];
    const std::string_view value = (*match)[2];
    // A variable in the middle of a sentence is advice, as in torch's own error messages.
    const bool is_statement = has_braces || name.data() - line.text.data() <= second_word;
    if (is_statement && EmitVariable(line, name, value, Basis::kConfigured)) {
      found = true;
    } else if (name.size() > 2 &&
               !IsOneOf(name, {"model", "dtype", "batch", "threads"})) {  // Too common in other text.
      found |= EmitOption(line, name, Before(value, ","), Basis::kConfigured);
    }
    rest = line.text.substr(value.data() - line.text.data() + (Contains(value, "=") ? 0 : value.size()));
  }
  return found ? "config" : kNotMine;
}

}  // namespace

std::unique_ptr<Importer> MakeConfigImporter() {
  return MakeFallbackImporter(
      {R"(Namespace\()", R"(\b(?:NCCL|GLOO|TORCH|CUDA|OMP|MASTER)_\w+["'\]]* ?[=:])",
       R"((?i)(?:batch_?size|_per_batch|_per_gpu|accum\w*|workers|backend|unused_param\w*|sync_?b\w+|anomaly|overlap_comm)"
       R"(|cap_mb|precision|amp|fp16|bf16|benchmark|pin_memory|checkpointing|max_iters?|max_steps|epochs|num_gpus?|num_nodes)"
       R"(|num_threads|device|accelerator|strategy)["']? ?[=:]|SyncBN)",
       R"((?:detect_anomaly|convert_sync_batchnorm|init_process_group)\()"},
      Read);
}

}  // namespace paceline
