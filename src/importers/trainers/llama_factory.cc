// LLaMA-Factory's trainer_log.jsonl, and the line with which it starts its ranks.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/elapsed_steps.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

enum Trigger { kStep, kRanks };

class LlamaFactoryImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"("current_steps": ?\d)", R"(Initializing \d+ distributed tasks at)"};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (triggered[0] == kRanks) {
      line.Emit(Measure::kRanksPerHost, NumberAfter(line.text, "Initializing "), Basis::kConfigured);
    } else if (DictNumber(line.text, "epoch")) {  // A run that only evaluates counts its batches here, with no epoch.
      ReadStep(line);
    }
    return "llama-factory";
  }

 private:
  // `remaining_time` is left out: after resuming, it spreads this start's time over all steps.
  void ReadStep(const Line& line) {
    Progress progress{.series = "llama-factory", .counts_whole_run = true, .unit = StepUnit::kUpdate};
    ProgressFigures& figures = progress.figures;
    figures.step = DictNumber(line.text, "current_steps");
    figures.total = DictNumber(line.text, "total_steps");
    figures.clock_seconds = ParseSeconds(DictText(line.text, "elapsed_time"));
    steps_.Emit(line, progress);
    if (figures.step > 0 && figures.step == figures.total) line.Emit(EventKind::kTrainingDone);
  }

  ElapsedSteps steps_;
};

}  // namespace

std::unique_ptr<Importer> MakeLlamaFactoryImporter() { return std::make_unique<LlamaFactoryImporter>(); }

}  // namespace paceline
