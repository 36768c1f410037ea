// The loop of Informer, which the Time-Series-Library and most forecasting code have taken over.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

class TimeSeriesImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(iters: \d+, epoch: \d+ \| loss)", R"(speed: [\d.]+s/iter; left time)", R"(Epoch: \d+ cost time: )",
            R"(Epoch: \d+, Steps: \d+ \| Train Loss)"};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (triggered[0] == kCount) {
      const std::optional<double> epoch = NumberAfter(line.text, "epoch: ");
      follows_validation_ = epoch != figures_.epoch && epoch > 1;
      figures_ = {.epoch = epoch, .step = NumberAfter(line.text, "iters: ")};
    } else if (triggered[0] == kSpeed) {
      // Its clock has run on since the last line of the epoch before.
      if (figures_.step && !follows_validation_) Emit(line, figures_, NumberAfter(line.text, "speed: "));
    } else if (triggered[0] == kEpochTime) {
      epoch_seconds_ = NumberAfter(line.text, "cost time: ");
    } else {
      const std::optional<double> steps = NumberAfter(line.text, "Steps: ");
      const std::optional<double> seconds = std::exchange(epoch_seconds_, std::nullopt);
      if (!seconds || !(steps > 0)) return kNotMine;
      Emit(line, {.epoch = NumberAfter(line.text, "Epoch: "), .step = steps, .total = steps, .epoch_seconds = seconds},
           *seconds / *steps);
    }
    return "time-series-library";
  }

 private:
  enum Trigger { kCount, kSpeed, kEpochTime, kEpochEnd };

  static void Emit(const Line& line, ProgressFigures figures, std::optional<double> seconds) {
    figures.seconds[Phase::kStep] = seconds;
    line.Emit(Progress{.series = "time series", .figures = figures});
  }

  ProgressFigures figures_;
  bool follows_validation_ = false;
  std::optional<double> epoch_seconds_;
};

}  // namespace

std::unique_ptr<Importer> MakeTimeSeriesImporter() { return std::make_unique<TimeSeriesImporter>(); }

}  // namespace paceline
