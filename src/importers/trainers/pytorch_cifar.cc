// The bar of pytorch-cifar, which many scripts have taken over: `Step: 75ms | Tot: 43s169ms`, with a count beside it.

#include "base/pattern.h"
#include "importers/registry.h"

namespace paceline {
namespace {

class PytorchCifarImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override { return {R"(Step: \w+ \| Tot: \d)"}; }

  // `Step` is of one batch, which on a closing line is the short last one. So only the total is used.
  std::string_view Read(const Line& line, const Triggered& /*triggered*/) override {
    static const Pattern count(R"([ \x08](\d+)/(\d+)(?: |$))");
    static const Pattern time(R"(Tot: (?:(\d+)h)?(?:(\d+)m)??(?:(\d+)s)?(?:(\d+)ms)?(?: |$))");
    const auto counted = count.Find(line.text);
    const auto timed = time.Find(line.text);
    if (!counted || !timed) return "pytorch-cifar";
    const std::optional<double> total = counted->Number(2);
    // The test's bar looks the same, but comes second.
    if (!training_total_) training_total_ = total;
    if (total != training_total_ || counted->Number(1) != total || !(total > 1)) return "pytorch-cifar";
    const auto part = [&](int group) { return timed->Number(group).value_or(0); };
    const double seconds = 3600 * part(1) + 60 * part(2) + part(3) + part(4) / 1000;
    Progress progress{.series = "pytorch-cifar", .figures = {.epoch = ++epochs_, .step = total, .total = total}};
    progress.figures.seconds[Phase::kStep] = seconds / (*total - 1);  // Its clock starts after the first batch.
    line.Emit(progress);
    return "pytorch-cifar";
  }

 private:
  std::optional<double> training_total_;
  double epochs_ = 0;
};

}  // namespace

std::unique_ptr<Importer> MakePytorchCifarImporter() { return std::make_unique<PytorchCifarImporter>(); }

}  // namespace paceline
