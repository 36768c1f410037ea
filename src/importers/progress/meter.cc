// Trainers that print running means: maskrcnn-benchmark, detectron2, timm, the ImageNet example and MetricLogger.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kMaskRcnn, kDetectron2, kTimm, kImageNet, kEpochTotal };

// The figure in brackets. The one before it is a single step or a median, and hides stalls.
std::optional<double> MeanAfter(std::string_view text, std::string_view label) {
  const std::string_view mean = After(After(text, label), "(");
  return mean.find(')') == std::string_view::npos ? std::nullopt : LeadingNumber(mean);
}

std::string_view Emit(const Line& line, const Progress& progress, std::string_view format) {
  if (!progress.figures.step || !progress.figures.seconds[Phase::kStep]) return kNotMine;
  line.Emit(progress);
  return format;
}

// The epoch, then `[  50/1251`. Some releases count from 0 and some from 1; both print every so many steps, from the
// first.
void ReadPosition(std::string_view text, std::optional<bool>& counts_from_one, ProgressFigures& figures) {
  figures.epoch = LeadingNumber(text);
  text = After(text, "[");
  figures.step = TakeNumber(text);
  if (!figures.step) return;
  if (!counts_from_one) counts_from_one = ToInt(*figures.step) % 5 == 1;
  if (!*counts_from_one) ++*figures.step;
  if (text.starts_with('/')) figures.total = LeadingNumber(text.substr(1));
}

std::string_view ReadMaskRcnn(const Line& line) {
  Progress progress{"maskrcnn", Statistic::kRunningMean, true};
  progress.figures.step = NumberAfter(line.text, " iter:");
  progress.figures.seconds[Phase::kStep] = MeanAfter(line.text, " time:");
  progress.figures.seconds[Phase::kData] = MeanAfter(line.text, " data:");
  return Emit(line, progress, "maskrcnn-benchmark");
}

// Its step time is a running mean and its data time a recent one, so they are two series.
std::string_view ReadDetectron2(const Line& line) {
  constexpr double kStepsLeftOut = 2;  // `iter` counts from 0, and the timer skips three steps.
  const std::optional<double> iteration = NumberAfter(line.text, " iter:");
  if (!iteration) return kNotMine;
  Progress step{"detectron2", Statistic::kRunningMean, true, {.step = *iteration - kStepsLeftOut}};
  step.figures.seconds[Phase::kStep] = NumberAfter(line.text, " time:");
  if (step.figures.seconds[Phase::kStep]) line.Emit(step);
  Progress data{"detectron2 data", Statistic::kRecent, true, {.step = iteration}};
  data.figures.seconds[Phase::kData] = NumberAfter(line.text, " data_time:");
  if (data.figures.seconds[Phase::kData]) line.Emit(data);
  return "detectron2";
}

std::string_view ReadTimm(const Line& line, std::optional<bool>& counts_from_one) {
  Progress progress{"timm", Statistic::kRunningMean};
  const std::string_view text = After(line.text, "Train:");
  ReadPosition(text, counts_from_one, progress.figures);
  progress.figures.seconds[Phase::kStep] = MeanAfter(text, "Time:");
  progress.figures.seconds[Phase::kData] = MeanAfter(text, "Data:");
  progress.figures.samples_per_second = NumberAfter(After(After(text, "Time:"), "("), ",");
  return Emit(line, progress, "timm");
}

std::string_view ReadImageNet(const Line& line, std::optional<bool>& counts_from_one) {
  Progress progress{"imagenet", Statistic::kRunningMean};
  const std::string_view text = After(line.text, "Epoch: [");
  ReadPosition(text, counts_from_one, progress.figures);
  progress.figures.seconds[Phase::kStep] = MeanAfter(text, "Time ");
  progress.figures.seconds[Phase::kData] = MeanAfter(text, "Data ");
  return Emit(line, progress, "imagenet-example");
}

// `Epoch: [3] Total time: 0:10:28 (0.2512 s / it)`. Evaluation closes with the same words under another heading.
std::string_view ReadEpochTotal(const Line& line) {
  const std::string_view text = After(line.text, "Total time: ");
  Progress progress{"epoch totals", Statistic::kSummary};
  progress.figures.epoch_seconds = ParseSeconds(Before(text, " ("));
  progress.figures.seconds[Phase::kStep] = NumberAfter(text, "(");
  if (!ContainsAny(Lower(Before(line.text, "Total time: ")), {"test", "val"})) line.Emit(progress);
  return "metric-logger";
}

class MeterImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(\d +iter: \d+ +loss\w*: [\w.]+ \()", R"( iter: \d+ +total_loss)", R"(Train: \d+ \[ *\d+/\d+ \()",
            R"(Epoch: \[\d+\]\[ *\d+(?:/\d+)?\]\s+Time )", R"(Epoch: \[[\d/]+\] Total time: )"};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    switch (triggered[0]) {
      case kMaskRcnn: return ReadMaskRcnn(line);
      case kDetectron2: return ReadDetectron2(line);
      case kTimm: return ReadTimm(line, counts_from_one_);
      case kEpochTotal: return ReadEpochTotal(line);
      default: return ReadImageNet(line, counts_from_one_);
    }
  }

 private:
  std::optional<bool> counts_from_one_;
};

}  // namespace

std::unique_ptr<Importer> MakeMeterImporter() { return std::make_unique<MeterImporter>(); }

}  // namespace paceline
