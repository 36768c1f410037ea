#include "model/probe.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "analysis/interface_plan.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/known_values.h"
#include "cli/output.h"
#include "cli/redaction.h"
#include "diagnosis/diagnose.h"
#include "host/host_facts.h"
#include "ingest/inputs.h"
#include "ingest/runs.h"
#include "launch/recorded_launch.h"
#include "probe/coordinator.h"
#include "recording/probe_format.h"
#include "report/page.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

// Checked before the probe, so that its result is not lost for a typing mistake.
fs::path ChooseFile(const fs::path& out) {
  std::error_code ignored;
  fs::path file = !out.has_filename() || fs::is_directory(out, ignored) ? out / (HostName() + ".probe") : out;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), ignored);
  CheckReplaceable(file, kProbeMagic, "a probe");
  return file;
}

bool CouldNotStart(const Study& study, const Report& report) {
  return !HasJoined(*study.machine.Of<SharedProbe>().back().value) ||
         std::ranges::any_of(report.findings, [](const Finding& finding) {
           return finding.kind == FindingKind::kStops && finding.confidence == Confidence::kCause &&
                  finding.runs.empty();
         });
}

}  // namespace

int ProbeCommand(const std::vector<std::string>& paths, ProbeRequest request, const ReportOptions& options) {
  CheckOptions(options);
  const Facts flags = FactsFromFlags(options.known);
  ProbeOptions& probe = request.probe;
  FindPlace(request.place, probe);
  if (probe.is_spare_process) return kExitDone;
  probe.backend = flags.Value(kBackend);
  probe.tell = [&](const std::string& text) {
    const Filter filter = options.redact ? MessageRedactor({}, {probe.master}) : Filter();
    fmt::print(stderr, "paceline: {}\n", Printable(Filtered(text, filter)));
  };
  if (probe.uses_torch) probe.trial_script = AgentFolder() / "trial" / "main.py";
  const fs::path file = request.out.empty() ? "" : ChooseFile(request.out);
  std::vector<InputSummary> inputs;
  Observations observations = paths.empty() ? Observations() : ReadInputs(paths, inputs);

  const std::string text = RunProbe(probe);
  const std::string name = file.empty() ? "probe" : file.string();
  const size_t earlier_probes = observations.machine.Of<SharedProbe>().size();
  inputs.push_back(ReadText(text, name, observations));
  if (observations.machine.Of<SharedProbe>().size() == earlier_probes) throw Error("the first host sent no result");
  const Study study = MakeStudy(MakeRuns(std::move(observations), flags));
  Report report = Diagnose(study);
  if (file.empty()) {
    inputs.pop_back();
    for (Finding& finding : report.findings) {
      for (Source& source : finding.evidence) source.line = source.file == name ? 0 : source.line;
    }
  }
  report.inputs = std::move(inputs);
  const int status = Deliver(study, report, options, UsesColour(stdout), [&](std::string_view rendered) {
    Print(rendered);
    if (!file.empty()) WriteFile(file, text);
  });
  return CouldNotStart(study, report) ? kExitFindings : status;
}

}  // namespace paceline
