#include "importers/endings/rules.h"

#include <csignal>
#include <map>

#include "importers/registry.h"

namespace paceline {
namespace {

const std::vector<EndingRule>& AllRules() {
  static const std::vector<EndingRule> all = [] {
    std::vector<EndingRule> rules;
    for (const auto part : {TorchrunRules(), DeepSpeedRules(), SlurmRules(), OtherSchedulerRules(), MpirunRules(),
                            ShellRules(), InterpreterRules(), TrainerRules()})
      rules.insert(rules.end(), part.begin(), part.end());
    return rules;
  }();
  return all;
}

// The first rule that matches a line reads it.
class EndingRuleImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    std::vector<std::string> triggers;
    for (const EndingRule& rule : AllRules()) triggers.emplace_back(rule.trigger);
    return triggers;
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    for (const int index : triggered) {
      const EndingRule& rule = AllRules()[index];
      const std::string_view expression = rule.pattern.empty() ? rule.trigger : rule.pattern;
      if (const auto match = patterns_.try_emplace(index, expression).first->second.Find(line.text)) {
        rule.read(line, *match);
        return rule.format;
      }
    }
    return kNotMine;
  }

 private:
  std::map<int, Pattern> patterns_;
};

}  // namespace

void EmitCommandExit(const Line& line, int status) {
  if (status > 128 && status <= 128 + SIGTERM) status = 128 - status;
  // ssh gives 255 for its own errors.
  if (status >= 256 - SIGTERM && status < 255) status -= 256;
  if (status != 0) line.Emit(Event{.kind = EventKind::kCommandExited, .number = status});
}

std::unique_ptr<Importer> MakeEndingRuleImporter() { return std::make_unique<EndingRuleImporter>(); }

}  // namespace paceline
