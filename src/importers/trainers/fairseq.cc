// fairseq's `train_inner` lines, as text or JSON.

#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

std::string_view ReadUpdates(const Line& line) {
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

// A rate covers the time since the last line, validation included. Such lines are left out once another has been seen.
class FairseqImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override { return {R"(train_inner\W|, ups=\d)", "begin validation on "}; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (triggered[0] == 1) {
      follows_validation_ = true;
      return kNotMine;
    }
    const bool includes_validation = std::exchange(follows_validation_, false);
    plain_lines_ += !includes_validation;
    return includes_validation && plain_lines_ > 1 ? "fairseq" : ReadUpdates(line);
  }

 private:
  bool follows_validation_ = false;
  int64_t plain_lines_ = 0;
};

}  // namespace

std::unique_ptr<Importer> MakeFairseqImporter() { return std::make_unique<FairseqImporter>(); }

}  // namespace paceline
