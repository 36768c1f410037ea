// The log of Swin Transformer's training script, which many vision projects have taken over.

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

enum Trigger { kStep, kEpoch, kRank };

// The mean since the epoch began, in brackets after the latest value.
std::optional<double> MeanAfter(std::string_view text, std::string_view label) {
  for (size_t at = text.find(label, 1); at != std::string_view::npos; at = text.find(label, at + 1)) {
    std::string_view rest = text.substr(at + label.size());
    if (!IsSpace(text[at - 1]) || !TakeNumber(rest) || !rest.starts_with(" (") || !Contains(rest, ")")) continue;
    return LeadingNumber(rest.substr(2));
  }
  return std::nullopt;
}

// `Train: [0/300][10/1251] eta 0:10:00 lr 0.001 time 0.48 (0.52)`. Batches count from 0.
std::string_view ReadStep(const Line& line) {
  Progress progress{.series = "swin", .statistic = Statistic::kRunningMean, .unit = StepUnit::kMicroBatch};
  ProgressFigures& figures = progress.figures;
  std::string_view text = After(line.text, "Train: [");
  figures.epoch = LeadingNumber(text);
  text = After(text, "][");
  const std::optional<double> index = TakeNumber(text);
  figures.total = NumberAfter(text, "/");
  figures.seconds[Phase::kStep] = MeanAfter(text, "time ");
  if (!index || !figures.total || !figures.seconds[Phase::kStep]) return kNotMine;
  figures.step = std::min(*index + 1, *figures.total);
  figures.clock_seconds = FindTimestamp(line.text);
  for (const std::string_view label : {"data_time ", "data "}) {
    if (const std::optional<double> mean = MeanAfter(text, label)) figures.seconds[Phase::kData] = mean;
  }
  line.Emit(progress);
  return "swin";
}

std::string_view Read(const Line& line, const Triggered& triggered) {
  if (triggered[0] == kStep) return ReadStep(line);
  if (triggered[0] == kRank) {
    const std::string_view place = After(line.text, "environ: ");
    const std::optional<int> rank = ParseInt(Before(place, "/"));
    const std::optional<int> size = ParseInt(After(place, "/"));
    if (rank && size) line.ForRank(*rank).Emit(Member{.group_size = *size});
  } else if (const std::optional<double> seconds = ParseSeconds(After(line.text, " takes "))) {
    line.Emit(
        Progress{.series = "epochs", .figures = {.epoch = NumberAfter(line.text, "EPOCH "), .epoch_seconds = seconds}});
  }
  return "swin";
}

}  // namespace

std::unique_ptr<Importer> MakeSwinImporter() {
  return MakeImporter(
      {R"(Train: \[\d+/\d+\]\[\d+/\d+\])", R"(EPOCH \d+ training takes )", "RANK and WORLD_SIZE in environ: "}, Read);
}

}  // namespace paceline
