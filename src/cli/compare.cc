#include <algorithm>

#include "cli/commands.h"
#include "cli/known_values.h"
#include "cli/output.h"
#include "diagnosis/diagnose.h"
#include "ingest/inputs.h"
#include "ingest/runs.h"

namespace paceline {

int CompareCommand(const std::string& baseline, const std::string& other, const ReportOptions& options) {
  CheckOptions(options);
  const Facts flags = FactsFromFlags(options.known);
  std::vector<InputSummary> inputs;
  Observations first = ReadInputs({baseline}, inputs);
  Observations second = ReadInputs({other}, inputs);
  const Study study =
      MakeStudy(MakeRuns(std::move(first), std::move(second), flags), options.threshold.value_or(kDefaultThreshold));
  Report report = Diagnose(study);
  report.inputs = std::move(inputs);
  report.shows_gate = options.threshold || std::ranges::count(options.fail_on, "regression") > 0;
  return Deliver(study, std::move(report), options);
}

}  // namespace paceline
