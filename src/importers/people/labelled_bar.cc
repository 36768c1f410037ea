// A bar that was pasted behind the size of its run: `2 GPUs: 10%|█ | 10/100 [00:20<03:04, 2.05s/it]`.

#include <utility>

#include "base/text.h"
#include "importers/people/run_description.h"
#include "importers/registry.h"

namespace paceline {
namespace {

// It only opens a run, to which the bar's importer then adds. The run lasts while the label stays the same.
class LabelledBarImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"((?i)^[-*\w ]{0,20}(?:gpu|node|card|machine)s?(?: \([\w ,=]{1,30}\))?: [^|]{0,40}\d%\|)"};
  }
  bool InBlock() const override { return !line_.empty(); }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    const std::string_view label = triggered.empty() ? "" : Trim(Before(line.text, ":"), " -*");
    if (InBlock() && label == label_) return kNotMine;
    Finish();
    if (label.empty() || ReadScale(label).empty()) return kNotMine;
    label_ = label;
    line_ = KeptLine(line);
    line.Emit(RunLabel{.name = label_, .is_table_row = true, .is_sentence = true});
    EmitRunDescription(line, label);
    return kNotMine;
  }

  void Finish() override {
    if (InBlock()) (*std::exchange(line_, {})).Emit(RunLabel{});
  }

 private:
  KeptLine line_;
  std::string label_;
};

}  // namespace

std::unique_ptr<Importer> MakeLabelledBarImporter() { return std::make_unique<LabelledBarImporter>(); }

}  // namespace paceline
