// The text logs of mmcv and mmengine. Their JSON lines have the keys of any home-made loop.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/validation_window.h"

namespace paceline {
namespace {

// `Epoch [1][100/3200]`, `Iter [100/80000]`, `Epoch(train)  [1][ 100/3200]`.
std::string_view ReadLine(const Line& line, ValidationWindow& validation) {
  std::string_view text = After(line.text, "Epoch");
  const bool by_epoch = !text.empty();
  if (!by_epoch) text = After(line.text, "Iter");
  const bool is_mmengine = text.starts_with('(');
  const std::string_view format = is_mmengine ? "mmengine" : "mmcv";
  if (is_mmengine && !text.starts_with("(train)")) {
    validation.Open();
    return format;
  }

  Progress progress{.series = "openmmlab", .counts_whole_run = !by_epoch};
  ProgressFigures& figures = progress.figures;
  text = After(text, "[");
  if (by_epoch) {
    figures.epoch = TakeNumber(text);
    text = After(text, "[");
  }
  figures.step = TakeNumber(text);
  if (text.starts_with('/')) figures.total = LeadingNumber(text.substr(1));
  figures.seconds[Phase::kStep] = NumberAfter(text, " time:");
  figures.seconds[Phase::kData] = NumberAfter(text, "data_time:");
  if (!figures.step || !figures.seconds[Phase::kStep]) return kNotMine;
  if (!validation.Covers(figures)) line.Emit(progress);
  return format;
}

class OpenMmLabImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"((?:Epoch|Iter)(?:\((?:train|val|test)\) *\[| \[\d+(?:\]\[\d+)?/\d+\]\s+lr))"};
  }

  std::string_view Read(const Line& line, const Triggered& /*triggered*/) override {
    return ReadLine(line, validation_);
  }

 private:
  ValidationWindow validation_;
};

}  // namespace

std::unique_ptr<Importer> MakeOpenMmLabImporter() { return std::make_unique<OpenMmLabImporter>(); }

}  // namespace paceline
