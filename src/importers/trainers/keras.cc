// The line with which Keras, and the bars that imitate it, close an epoch.

#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kHeading, kFirstStep, kClosing };

class KerasImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(^Epoch \d+/\d+$)", R"(^ *1/\d+ \[[=>.])", R"(\d/\d+ (?:\[=+\] -|(?:━)+|-) \d+s )"};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (triggered[0] == kHeading) epoch_ = NumberAfter(line.text, "Epoch ");
    counts_batches_ |= triggered[0] == kFirstStep;
    if (triggered.back() != kClosing) return kNotMine;
    static const Pattern closing(R"((\d+)/(\d+) (?:\[=+\] -|(?:━)+|-) (\d+)s (?:[^/]*?(\d+[mu]?s)/step)?)");
    const auto match = closing.Find(line.text);
    // `evaluate` and `predict` print the same line, under no heading.
    if (!match || (*match)[1] != (*match)[2] || !(match->Number(2) > 0) || !epoch_) return "keras";
    Progress progress{.series = "keras", .figures = {.epoch = std::exchange(epoch_, {})}};
    ProgressFigures& figures = progress.figures;
    figures.step = figures.total = match->Number(2);
    const double seconds = *match->Number(3);
    constexpr double kShortestWholeSeconds = 10;
    if (seconds >= kShortestWholeSeconds) figures.epoch_seconds = seconds;
    // Old releases count samples, and call them steps.
    if (counts_batches_ || (!Contains(line.text, "=]") && !(*match)[4].empty()))
      figures.seconds[Phase::kStep] = figures.epoch_seconds ? seconds / *figures.total : ParseSeconds((*match)[4]);
    line.Emit(progress);
    return "keras";
  }

 private:
  std::optional<double> epoch_;
  bool counts_batches_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeKerasImporter() { return std::make_unique<KerasImporter>(); }

}  // namespace paceline
