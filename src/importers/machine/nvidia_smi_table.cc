// The table that nvidia-smi prints with no arguments.

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kBanner, kName, kLoad, kProcess };

class NvidiaSmiTableImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(NVIDIA-SMI \d)", R"((?:On|Off) +\| +[0-9A-F]{4,8}:)", R"(\dC +P\d+ )",
            R"(^\| +\d+ +[\dN][^|]* C(?:\+G)? )"};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    static const Pattern name(R"(\| +(\d+) +(.+?) +(?:On|Off) +\|)");
    static const Pattern load(R"((\d+)C +P(\d+) .*\|.*\| +(\d+)%)");
    static const Pattern process(R"(^\| +(\d+) +(?:\S+ +\S+ +)?(\d+) +C)");
    if (triggered[0] == kBanner) {
      const std::string_view driver = Before(After(line.text, "Driver Version: "), " ");
      if (!driver.empty()) line.Emit(Setting{SettingKind::kVersion, "driver", std::string(driver)});
    } else if (const auto row = triggered[0] == kName ? name.Find(line.text) : std::nullopt) {
      index_ = row->Int(1);
      NoteModel(line, row->Text(2));
    } else if (const auto state = triggered[0] == kLoad ? load.Find(line.text) : std::nullopt) {
      line.Emit(GpuState{.index = index_,
                         .utilization_percent = state->Number(3),
                         .celsius = state->Number(1),
                         .performance_state = state->Number(2)});
    } else if (const auto entry = process.Find(line.text)) {
      line.Emit(GpuProcess{entry->Int(1), entry->Int(2)});
    } else {
      return kNotMine;
    }
    return "nvidia-smi";
  }

 private:
  // The names are cut short, so they are kept only where they tell that the cards differ.
  void NoteModel(const Line& line, const std::string& model) {
    if (index_ == 0 || first_model_.empty()) first_model_ = model;
    if (model == first_model_) return;
    for (const std::string& name : {first_model_, model})
      line.Emit(Setting{SettingKind::kHardware, std::string(kGpuModel), name}, Basis::kStated);
  }

  int index_ = -1;
  std::string first_model_;
};

}  // namespace

std::unique_ptr<Importer> MakeNvidiaSmiTableImporter() { return std::make_unique<NvidiaSmiTableImporter>(); }

}  // namespace paceline
