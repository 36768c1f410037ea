// ultralytics' results.csv, and its arguments, as printed and as saved in args.yaml. progress/bar.cc reads its bar.

#include <algorithm>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kResults, kArgumentFile, kArgumentLine };

constexpr std::string_view kFormat = "ultralytics";

// `0,1`, `[0, 1]` or `'0'`. With no value it takes one device, but which kind is unknown.
void EmitDevices(const Line& line, std::string_view value) {
  const std::vector<std::string_view> devices = Split(Trim(value, "[]'\" "), ",");
  if (!std::ranges::all_of(devices, [](std::string_view index) { return ParseInt(index).has_value(); })) return;
  line.Emit(Measure::kWorldSize, static_cast<double>(devices.size()), Basis::kConfigured);
  line.Emit(EventKind::kUsesGpu, Basis::kConfigured);
}

void EmitArgument(const Line& line, std::string_view name, std::string_view value) {
  if (name == "device") EmitDevices(line, value);
  if (name == "model") EmitOption(line, name, BaseName(value), Basis::kConfigured);
  // A batch below 1 asks for one that fits the GPU's memory.
  if (name == "batch" && ParseInt(value) >= 1) line.Emit(Measure::kGlobalBatch, ParseNumber(value), Basis::kConfigured);
}

class UltralyticsImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(^ *epoch, *(?:time, *)?train/\w*loss,)", "^task: (?:detect|segment|classify|pose|obb)$",
            "trainer: .*mode=train, "};
  }
  bool InBlock() const override { return block_.has_value(); }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (!triggered.empty()) return Begin(line, static_cast<Trigger>(triggered[0]));
    if (block_ == kResults ? ReadEpoch(line) : ReadArgument(line)) return block_ == kResults ? kFormat : kNotMine;
    block_.reset();
    return kNotMine;
  }

 private:
  std::string_view Begin(const Line& line, Trigger trigger) {
    static const Pattern argument(R"( (device|model|batch)=(\[[^\]]*\]|\S+),)");
    if (trigger == kArgumentLine) {
      for (const Match& match : argument.FindAll(line.text)) EmitArgument(line.Quoting(match[0]), match[1], match[2]);
      return kNotMine;  // Its other options are those of any config.
    }
    block_ = trigger;
    has_time_ = Contains(line.text, "time,");
    elapsed_seconds_.reset();
    return kFormat;
  }

  // `time` runs from the start or from resuming, and includes validation. Files before 8.3 have none.
  bool ReadEpoch(const Line& line) {
    Progress progress{.series = "epochs", .figures = {.epoch = ParseNumber(Before(line.text, ","))}};
    if (!progress.figures.epoch) return Trim(line.text).empty();
    const std::string_view rest = After(line.text, ",");
    if (!Contains(rest, ",")) return true;
    const std::optional<double> elapsed = has_time_ ? ParseNumber(Before(rest, ",")) : std::nullopt;
    const std::optional<double> before = progress.figures.epoch == 1 ? 0 : elapsed_seconds_;
    if (before && elapsed > before) progress.figures.epoch_seconds = *elapsed - *before;
    elapsed_seconds_ = elapsed;
    line.Emit(progress);
    return true;
  }

  bool ReadArgument(const Line& line) {
    if (line.text.starts_with("- ")) {
      if (!device_line_.empty() && devices_.size() < kLongestListBytes)
        devices_.append(devices_.empty() ? "" : ",").append(line.text.substr(2));
      return true;
    }
    if (const KeptLine list = std::exchange(device_line_, {}); !list.empty())
      EmitDevices(*list, std::exchange(devices_, {}));
    if (line.text == "device:") device_line_ = KeptLine(line);
    const std::string_view name = Before(line.text, ":");
    if (name.empty() || name == line.text || !std::ranges::all_of(name, IsWordChar)) return false;
    EmitArgument(line, name, Trim(After(line.text, ":")));
    return true;
  }

  static constexpr size_t kLongestListBytes = 1000;

  std::optional<Trigger> block_;
  bool has_time_ = false;
  std::optional<double> elapsed_seconds_;
  KeptLine device_line_;
  std::string devices_;
};

}  // namespace

std::unique_ptr<Importer> MakeUltralyticsImporter() { return std::make_unique<UltralyticsImporter>(); }

}  // namespace paceline
