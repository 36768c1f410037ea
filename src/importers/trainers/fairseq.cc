// fairseq's `train_inner` lines, as text or JSON.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

std::string_view Read(const Line& line, const Triggered& /*triggered*/) {
  const std::optional<double> updates_per_second = LooseNumber(line.text, "ups");
  if (!(updates_per_second > 0)) return "fairseq";
  Progress progress{
      .series = "fairseq", .figures = {.epoch = LooseNumber(line.text, "epoch")}, .unit = StepUnit::kUpdate};
  std::string_view position = After(After(line.text, "epoch "), ":");
  progress.figures.step = TakeNumber(position);
  if (position.starts_with(" /")) progress.figures.total = LeadingNumber(position.substr(2));
  if (!progress.figures.step) progress.figures.step = LooseNumber(line.text, "num_updates");
  progress.figures.seconds[Phase::kStep] = 1 / *updates_per_second;
  progress.figures.rounding_seconds = 0.005 / *updates_per_second / *updates_per_second;  // It has two decimals.
  if (const auto batch = LooseNumber(line.text, "bsz"))
    progress.figures.samples_per_second = *batch * *updates_per_second;
  line.Emit(progress);
  return "fairseq";
}

}  // namespace

std::unique_ptr<Importer> MakeFairseqImporter() { return MakeImporter({R"(train_inner\W|, ups=\d)"}, Read); }

}  // namespace paceline
