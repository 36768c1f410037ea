// ms-swift's metrics, as printed and as saved in logging.jsonl.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/elapsed_steps.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

// `train_speed` is the mean since the start, with warm-up and evaluation, so the clock says more.
class MsSwiftImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override { return {R"(global_step/max_steps["']:)"}; }

  std::string_view Read(const Line& line, const Triggered& /*triggered*/) override {
    // The closing record repeats every earlier one.
    if (Contains(line.text, "log_history")) return "ms-swift";
    Progress progress{.series = "ms-swift", .counts_whole_run = true, .unit = StepUnit::kUpdate};
    ProgressFigures& figures = progress.figures;
    std::string_view position = DictText(line.text, "global_step/max_steps");
    figures.step = TakeNumber(position);
    figures.total = NumberAfter(position, "/");
    figures.clock_seconds = ParseSeconds(DictText(line.text, "elapsed_time"));
    figures.eta_seconds = ParseSeconds(DictText(line.text, "remaining_time"));
    steps_.Emit(line, progress);
    return "ms-swift";
  }

 private:
  ElapsedSteps steps_;
};

}  // namespace

std::unique_ptr<Importer> MakeMsSwiftImporter() { return std::make_unique<MsSwiftImporter>(); }

}  // namespace paceline
