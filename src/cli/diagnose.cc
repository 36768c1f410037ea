#include "diagnosis/diagnose.h"

#include "cli/commands.h"
#include "cli/known_values.h"
#include "cli/output.h"
#include "ingest/inputs.h"
#include "ingest/runs.h"

namespace paceline {

int DiagnoseCommand(const std::vector<std::string>& paths, const ReportOptions& options) {
  CheckOptions(options);
  const Facts flags = FactsFromFlags(options.known);
  std::vector<InputSummary> inputs;
  const Study study = MakeStudy(MakeRuns(ReadInputs(paths, inputs), flags));
  Report report = Diagnose(study);
  report.inputs = std::move(inputs);
  return Deliver(study, std::move(report), options);
}

}  // namespace paceline
