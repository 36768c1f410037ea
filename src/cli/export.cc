#include <fmt/core.h>

#include <algorithm>

#include "analysis/fitted_replay.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/output.h"
#include "cli/redaction.h"
#include "ingest/inputs.h"
#include "ingest/runs.h"
#include "report/trace_export.h"
#include "simulator/step_timeline.h"

namespace paceline {

int ExportCommand(const std::vector<std::string>& paths, const std::string& out, bool redact) {
  if (!out.empty()) CheckReplaceable(out, Lower(TraceExport::kStart), "an exported trace");
  Report report;
  const Study study = MakeStudy(MakeRuns(ReadInputs(paths, report.inputs), {}));
  const auto latest = std::find_if(study.runs.rbegin(), study.runs.rend(),
                                   [](const RunAnalysis& run) { return !RecordingsOf(run).empty(); });
  if (latest == study.runs.rend())
    throw Error(fmt::format("{} holds no recorded steps after warm-up. Make some with `paceline run --steps 20`.",
                            Join(paths, ", ")));
  const Filter filter = redact ? Redact(study, report) : Filter();
  TraceExport trace(filter);
  ForEachStep(RecordingsOf(*latest), BucketBytesOf(*latest), [&](const StepTimeline& step) { trace.Add(step); });
  const std::string text = std::move(trace).Finish();
  out.empty() ? Print(text) : WriteFile(out, text);
  fmt::print(stderr, "paceline: exported {}. Open it at https://ui.perfetto.dev\n",
             Printable(Filtered(latest->name, filter)));
  return kExitDone;
}

}  // namespace paceline
