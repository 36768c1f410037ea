// Options on how a job is split, wherever they stand: in a config, in Megatron's table of arguments, in a shell
// variable that a command uses later, or in the list that DeepSpeed's launcher prints.

#include "base/pattern.h"
#include "base/text.h"
#include "importers/job/layout_options.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kZeroSection, kStage };

constexpr int64_t kZeroSectionLines = 40;

bool ReadOptions(const Line& line) {
  static const Pattern name(
      R"([\w.-]*(?:[_-](?:size|degree|stage|instances|backend|type|optimizer)|strategy|fsdp2?|deepspeed)\b)");
  // After a flag's name, a missing value means a switch.
  static const Pattern after_flag(R"(^["']?(?:(?:=|,? +)("[^"-][^"]*"|'[^'-][^']*'|-1\b|[^\s"'\\-]\S*)|[\s,\]]|$))");
  static const Pattern after_key(R"(^(?:["']? ?[=:] *|( \.{2,} ))("[^"]*"|'[^']*'|\[[^\]]*\]|[^\s,)}=]+))");
  bool found = false;
  for (const Match& key : name.FindAll(line.text)) {
    if (key[0].starts_with("--")) {
      const std::optional<Match> value = after_flag.Find(key.rest);
      if (value)
        found |= EmitLayoutOption(line, key[0], (*value)[1].empty() ? "true" : (*value)[1], Basis::kConfigured);
    } else if (const std::optional<Match> value = after_key.Find(key.rest)) {
      // Megatron and DeepSpeed print the values in force behind a row of dots.
      found |= EmitLayoutOption(line, key[0], (*value)[2], (*value)[1].empty() ? Basis::kConfigured : Basis::kMeasured);
    }
  }
  return found;
}

class LayoutSettingImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(zero_optimization["']?:)",
            R"(stage["']?: [0-3])",
            "(?:parallel|shard|replicate)[-_](?:size|degree)|[cst]p_size",
            "zero[-_]stage|zero_optimization_stage|distributed[-_](?:type|optimizer)|fully_sharded",
            R"(sharding_strategy|strategy["':= ]+(?:ddp|fsdp|deepspeed))",
            R"((?:fsdp2?|deepspeed)(?:["']? ?[=:]| \.\.)|-(?:use_)?(?:fsdp|deepspeed))"};
  }

  std::string_view Read(const Line& scoped, const Triggered& triggered) override {
    const Line line = AboutJob(scoped);
    // Comments are not in force, and vLLM's sizes are those of a model that only generates.
    if (Trim(line.text).starts_with('#') || ContainsAny(line.text, {"LLM engine", "non-default args"})) return kNotMine;
    if (triggered[0] == kZeroSection) zero_section_line_ = line.origin.line;
    const bool has_stage = triggered[0] <= kStage && ReadStage(line);
    return (triggered.back() > kStage && ReadOptions(line)) || has_stage ? "config" : kNotMine;
  }

 private:
  // `stage` means ZeRO's only inside its section of DeepSpeed's config.
  bool ReadStage(const Line& line) {
    static const Pattern stage(R"(\bstage["']?: (\d)\b)");
    if (!zero_section_line_ || line.origin.line > *zero_section_line_ + kZeroSectionLines) return false;
    const bool opens_section = line.origin.line == zero_section_line_;
    const std::string_view value = stage.Capture(opens_section ? After(line.text, "zero_optimization") : line.text);
    if (!value.empty()) zero_section_line_.reset();
    return EmitLayoutOption(line, "zero_optimization_stage", value, Basis::kConfigured);
  }

  std::optional<int64_t> zero_section_line_;
};

}  // namespace

std::unique_ptr<Importer> MakeLayoutSettingImporter() { return std::make_unique<LayoutSettingImporter>(); }

}  // namespace paceline
