#include "checks/resolver.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/known_values.h"
#include "cli/output.h"

namespace paceline {

int CompareCommand(const std::string& baseline, const std::string& other, const ReportOptions& options) {
  CheckOptions(options);
  const Facts flags = FactsFromFlags(options.known);
  std::vector<InputSummary> inputs;
  Observations first = ReadInputs({baseline}, inputs);
  Observations second = ReadInputs({other}, inputs);
  const Study study = MakeStudy(std::move(first), std::move(second), flags);
  Report report = Diagnose(study);
  report.inputs = std::move(inputs);
  return Deliver(study, report, options);
}

}  // namespace paceline
