// MLPerf's mllog. A record's `step` counts samples in one benchmark and epochs in another, so it is never read.

#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/registry.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

enum Trigger { kRecord, kHugeCtr };

// The recommender benchmark's records have no speed. Its trainer prints `Iter: 400 Time(100 iters): 0.37s`.
std::string_view ReadHugeCtr(const Line& line) {
  const std::optional<double> steps = NumberAfter(line.text, "Time(");
  const std::optional<double> seconds = NumberAfter(line.text, " iters):");
  Progress progress{
      .series = "hugectr", .counts_whole_run = true, .figures = {.step = NumberAfter(line.text, "Iter:")}};
  if (steps > 0 && seconds) progress.figures.seconds[Phase::kStep] = *seconds / *steps;
  line.Emit(progress);
  return "mllog";
}

class MllogImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override { return {R"(:::MLLOG \{)", R"(Iter: \d+ Time\(\d+ iters\): )"}; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (triggered[0] == kHugeCtr) return std::exchange(has_evaluated_, false) ? "mllog" : ReadHugeCtr(line);
    const std::string_view key = DictText(line.text, "key");
    const std::optional<double> value = DictNumber(line.text, "value");
    const std::optional<double> time = FromMilliseconds(DictNumber(line.text, "time_ms"));
    if (!line.text.ends_with('}')) return "mllog";
    has_evaluated_ |= key == "eval_start";
    if (key == "tracked_stats") ReadStatistics(line);
    if (time && IsOneOf(key, {"block_start", "block_stop", "eval_start"})) ReadBlock(line, key, *time);
    if (time && IsOneOf(key, {"epoch_start", "epoch_stop"})) ReadEpoch(line, key, *time);
    if (key == "number_of_nodes") line.Emit(Measure::kHosts, value, Basis::kConfigured);
    if (key == "accelerators_per_node") line.Emit(Measure::kRanksPerHost, value, Basis::kConfigured);
    if (key == "global_batch_size" && value > 0) line.Emit(Measure::kGlobalBatch, batch_ = value);
    if (key == "submission_benchmark") {
      const std::string_view name = DictText(line.text, "value");
      counts_tokens_ = name == "gpt3";
      EmitOption(line, kModel, name, Basis::kMeasured);
    }
    return "mllog";
  }

 private:
  struct Mark {
    double count = 0;
    double seconds = 0;
  };

  void ReadStatistics(const Line& line) {
    std::optional<double> seconds = DictNumber(line.text, "train_step_time");
    has_step_time_ |= seconds.has_value();
    const std::optional<double> throughput = DictNumber(line.text, "throughput");
    if (!has_step_time_ && batch_ && throughput > 0) seconds = *batch_ / *throughput;
    if (!(seconds > 0)) return;
    Progress progress{.series = "mllog", .counts_whole_run = true, .unit = StepUnit::kUpdate};
    progress.figures.seconds[Phase::kStep] = seconds;
    line.Emit(progress);
  }

  // A block is the training between two evaluations. Some runs repeat its opening count at its end.
  void ReadBlock(const Line& line, std::string_view key, double time) {
    const std::optional<double> samples = DictNumber(line.text, "samples_count");
    const std::optional<Mark> start = block_start_;
    block_start_ = key == "block_start" && samples ? std::optional(Mark{*samples, time}) : std::nullopt;
    if (block_start_ || !start || !(samples > start->count) || !batch_ || counts_tokens_) return;
    Progress progress{.series = "mllog blocks", .counts_whole_run = true, .unit = StepUnit::kUpdate};
    progress.figures.step = *samples / *batch_;
    progress.figures.seconds[Phase::kStep] = (time - start->seconds) * *batch_ / (*samples - start->count);
    line.Emit(progress);
  }

  // An epoch counts once the next one starts: `epoch_num` too may count samples, and the last epoch may be cut short.
  void ReadEpoch(const Line& line, std::string_view key, double time) {
    const std::optional<double> epoch = DictNumber(line.text, "epoch_num");
    if (!epoch) return;
    if (key == "epoch_stop") {
      if (epoch_start_ && epoch_start_->count == epoch) epoch_seconds_ = time - epoch_start_->seconds;
      return;
    }
    if (epoch_start_ && epoch_start_->count + 1 == epoch && epoch_seconds_ > 0)
      line.Emit(Progress{.series = "epochs", .figures = {.epoch = *epoch - 1, .epoch_seconds = epoch_seconds_}});
    epoch_start_ = {*epoch, time};
    epoch_seconds_ = 0;
  }

  std::optional<double> batch_;
  std::optional<Mark> block_start_;
  std::optional<Mark> epoch_start_;
  double epoch_seconds_ = 0;
  bool has_evaluated_ = false;  // Since HugeCTR's last line, whose next time then includes that.
  bool has_step_time_ = false;
  bool counts_tokens_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeMllogImporter() { return std::make_unique<MllogImporter>(); }

}  // namespace paceline
