// Where a job keeps its model: offloaded from the GPUs, or on several of them in one process.

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/layout_options.h"
#include "importers/registry.h"

namespace paceline {
namespace {

using enum EventKind;

struct Row {
  std::string_view trigger;
  EventKind kind;
  Basis basis;
};

constexpr Row kRows[] = {
    {R"(Optimizer = (?:DeepSpeedCPUAdam|DeepSpeedCPUAdagrad|DeepSpeedCPULion))"
     R"(|Optimizer #\d+ is created with \w+ arithmetic|CPU Offload: True)",
     kOptimizerOffloaded, Basis::kMeasured},
    {R"(OffloadOptimizerConfig\(device=(?:'|<OffloadDeviceEnum\.)(?:cpu|nvme))", kOptimizerOffloaded, Basis::kMeasured},
    {R"(OffloadParamConfig\(device=(?:'|<OffloadDeviceEnum\.)(?:cpu|nvme))", kWeightsOffloaded, Basis::kMeasured},
    {R"((?:optimizer_cpu_offload|cpu_optimizer) \.+ True|Applied CPU Offloading to the model)", kOptimizerOffloaded,
     Basis::kMeasured},
    {R"(offload_optimizer_device["']?[ =:]+["']?(?:cpu|nvme)|"cpu_offload": true|--optimizer-cpu-offload|--cpu-optimizer)"
     R"(|(?:z|zero|stage)_?[23]_offload)",
     kOptimizerOffloaded, Basis::kConfigured},
    {R"(offload_param_device["']?[ =:]+["']?(?:cpu|nvme))", kWeightsOffloaded, Basis::kConfigured},
    // FSDP runs the optimizer where the weights are.
    {R"(offload_params(?:=|: )[Tt]rue|=CPUOffloadPolicy\()", kOptimizerOffloaded, Basis::kConfigured},
    {R"(Was asked to gather along dimension 0|DP not recommended|nn/parallel/data_parallel\.py")"
     R"(|There is an imbalance between your GPUs)",
     kUsesDataParallel, Basis::kMeasured},
    {R"(nn\.DataParallel\(|(?:strategy|accelerator)[=:] ?["']dp["'])", kUsesDataParallel, Basis::kConfigured},
    {"You have loaded a model on multiple GPUs", kUsesDeviceMap, Basis::kMeasured},
    {R"(device_map["']?(?: ?[=:] ?| )["']?(?:auto|balanced|sequential))", kUsesDeviceMap, Basis::kConfigured},
};
constexpr int kSectionLines = 8;
constexpr size_t kLongLineBytes = 300;

// Errors, advice and comments name these too.
bool IsInForce(std::string_view text) {
  static const Pattern doubt(R"((?i)^\s*#|error|\b(?:not|if|try|please|consider|instead|without|can|cannot)\b|n't )");
  return text.size() > kLongLineBytes || !doubt.Matches(text);
}

std::string_view ReadRows(const Line& scoped, const Triggered& triggered) {
  static const std::vector<Pattern> patterns = [] {
    std::vector<Pattern> all;
    for (const Row& row : kRows) all.emplace_back(row.trigger);
    return all;
  }();
  const Line line = AboutJob(scoped);
  std::string_view format = kNotMine;
  for (const int index : triggered) {
    const Row& row = kRows[index];
    if (row.basis != Basis::kMeasured && !IsInForce(line.text)) continue;
    const std::string_view words = patterns[index].Find(line.text).value_or(Match())[0];
    const Line quoted = line.text.size() > kLongLineBytes ? line.Quoting(words) : line;
    quoted.Emit(Event{row.kind, Contains(words, "nvme") ? "nvme" : ""}, row.basis);
    format = "config";
  }
  return format;
}

class PlacementImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    std::vector<std::string> triggers;
    for (const Row& row : kRows) triggers.emplace_back(row.trigger);
    triggers.emplace_back("Instantaneous batch size per device = |Training with DataParallel so");
    return triggers;
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    return triggered.back() < std::ssize(kRows) ? ReadRows(line, triggered) : ReadBatch(line);
  }

 private:
  // Transformers blames DataParallel for any change of the batch, even where auto_find_batch_size has shrunk it.
  std::string_view ReadBatch(const Line& line) {
    static const Pattern size(R"((device =|adjusted to:) ([\d,]+))");
    const auto match = size.Find(line.text);
    const double batch = match ? ParseCount((*match)[2]).value_or(0) : 0;
    if (match && (*match)[1] == "device =") device_batch_ = batch;
    if (batch <= device_batch_) return kNotMine;
    AboutJob(line).Emit(kUsesDataParallel);
    return "config";
  }

  double device_batch_ = 0;
};

// DeepSpeed's config, on one line or on many.
class OffloadSectionImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override { return {R"(offload_(?:optimizer|param)["']?:(?: ?\{|$))"}; }
  bool InBlock() const override { return lines_left_ > 0; }

  std::string_view Read(const Line& scoped, const Triggered& triggered) override {
    const Line line = AboutJob(scoped);
    const bool found = triggered.empty() ? ReadSection(line, line.text) : OpenSections(line);
    // A long line holds other options too.
    return found && line.text.size() <= kLongLineBytes ? "config" : kNotMine;
  }

 private:
  bool OpenSections(const Line& line) {
    static const Pattern section(R"(offload_(optimizer|param)["']?:(?: ?\{[^}]*\}?|$))");
    bool found = false;
    for (const Match& match : section.FindAll(line.text)) {
      kind_ = match[1] == "param" ? kWeightsOffloaded : kOptimizerOffloaded;
      lines_left_ = kSectionLines;
      found |= ReadSection(line.Quoting(match[0]), match[0]);
    }
    return found;
  }

  // Its `device` is claimed, since any other `"device": "cpu"` means that the job has no GPU.
  bool ReadSection(const Line& line, std::string_view text) {
    static const Pattern device(R"(\bdevice["']?: ?["']?(\w+))");
    const std::string_view name = device.Capture(text);
    lines_left_ = name.empty() && !Contains(text, "}") ? lines_left_ - 1 : 0;
    if (IsOneOf(name, {"cpu", "nvme"})) line.Emit(Event{kind_, name == "nvme" ? "nvme" : ""}, Basis::kConfigured);
    return !name.empty();
  }

  EventKind kind_ = kOptimizerOffloaded;
  int lines_left_ = 0;
};

}  // namespace

std::unique_ptr<Importer> MakeOffloadSectionImporter() { return std::make_unique<OffloadSectionImporter>(); }

std::unique_ptr<Importer> MakePlacementImporter() { return std::make_unique<PlacementImporter>(); }

}  // namespace paceline
