// torchtitan's metrics line. It has no step time, so its timestamps give one.

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

std::string_view Read(const Line& line, const Triggered& /*triggered*/) {
  line.Emit(Progress{.series = "torchtitan",
                     .counts_whole_run = true,
                     .figures = {.step = NumberAfter(line.text, "step:"), .clock_seconds = FindTimestamp(line.text)},
                     .unit = StepUnit::kUpdate});
  return "torchtitan";
}

}  // namespace

std::unique_ptr<Importer> MakeTorchtitanImporter() { return MakeImporter({R"(  (?:tps|wps): [\d,]+ )"}, Read); }

}  // namespace paceline
