#include "targets.h"

#include <sys/socket.h>

#include <array>
#include <cstdlib>

#include "analysis/fitted_replay.h"
#include "analysis/interface_plan.h"
#include "base/decoding.h"
#include "base/text.h"
#include "cli/redaction.h"
#include "diagnosis/chart_data.h"
#include "diagnosis/diagnose.h"
#include "host/own_credentials.h"
#include "importers/flight/flight_recorder.h"
#include "importers/registry.h"
#include "importers/scanner.h"
#include "importers/text/line_reader.h"
#include "ingest/dump_segment.h"
#include "ingest/inputs.h"
#include "ingest/known_settings.h"
#include "ingest/runs.h"
#include "ingest/trace_batch.h"
#include "probe/messages.h"
#include "recording/probe_format.h"
#include "report/html.h"
#include "report/json.h"
#include "report/markdown.h"
#include "report/redaction/redactor.h"
#include "report/terminal.h"
#include "report/trace_export.h"
#include "simulator/step_timeline.h"

namespace paceline {
namespace {

constexpr size_t kChunkBytes = 997;
constexpr std::string_view kNextRank = "\n\f\n";  // Between the files of one job.

void Judge(Observations observations, size_t choice) {
  const Study study = MakeStudy(MakeRuns(std::move(observations), {}));
  Report report = Diagnose(study);
  // One renderer for each input leaves most of the time to the parser.
  if (choice % 4 == 0) RenderJson(report);
  if (choice % 4 == 1) RenderTerminal(report, true);
  if (choice % 4 == 2) RenderMarkdown(report, Redact(study, report));
  if (choice % 4 == 3 && Contains(RenderHtml(report, MakeChartData(study, report)), "<script")) std::abort();
  for (const RunAnalysis& run : study.runs) {
    TraceExport trace({});
    ForEachStep(RecordingsOf(run), BucketBytesOf(run), [&](const StepTimeline& step) { trace.Add(step); });
  }
}

// Calls `read` with each file's bytes and name. A file that is refused costs only itself.
template <typename Read>
void JudgeFiles(const std::string& bytes, Read read) {
  Observations observations;
  int rank = 0;
  for (std::string_view rest = bytes; !rest.empty() && rank < 8; rest = After(rest, kNextRank)) {
    try {
      read(*Decode(OpenMemory(std::string(Before(rest, kNextRank)), kChunkBytes)), "rank" + std::to_string(rank++),
           observations);
    } catch (const Error&) {
    }
  }
  Judge(std::move(observations), bytes.size());
}

void ReadLog(ByteSource& source, const std::string& name, Observations& out) {
  Segmenter segmenter(name, out);
  ScanResult result = ScanText(source, segmenter, SIZE_MAX);
  segmenter.Finish(result.limits);
}

void ReadTable(ByteSource& source, const std::string& name, Observations& out) {
  Segmenter segmenter(name, out);
  const std::unique_ptr<Importer> table = MakeTableImporter();
  LimitsPassed limits;
  LineReader reader(segmenter, limits, [&](const Line& line) { table->Read(line, {0}); });
  for (std::string_view chunk = source.Next(); !chunk.empty(); chunk = source.Next()) reader.Add(chunk);
  reader.Finish();
  table->Finish();
  segmenter.Finish(limits);
}

void ReadOneTrace(ByteSource& source, const std::string& name, Observations& out) {
  if (std::optional<Run> segment = ReadTraceNow(source, name).segment) out.segments.push_back(std::move(*segment));
}

void ReadDump(ByteSource& source, const std::string& name, Observations& out) {
  LimitsPassed limits;
  out.segments.push_back(ReadDumpSegment(source, name, limits));
}

// As a file of any format. Most containers are known by their first bytes, and wandb's texts by their names.
void ReadContainer(const std::string& bytes, const std::string& name) {
  std::vector<InputSummary> inputs;
  Judge(ReadBytes(OpenMemory(bytes, kChunkBytes), name, inputs), bytes.size());
}

void ReadWandb(const std::string& bytes) {
  if (!bytes.starts_with('{')) return ReadContainer(bytes, bytes.starts_with(':') ? "run.wandb" : "config.yaml");
  ReadContainer(bytes, Contains(bytes, "_runtime") ? "wandb-summary.json" : "wandb-metadata.json");
}

// As frames from a socket, and then as the result that the first host sends.
void ReadProbeMessages(const std::string& bytes) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0) std::abort();
  Channel channel(Socket{ends[0]}, "peer");
  send(Socket(ends[1]).get(), bytes.data(), bytes.size(), 0);
  try {
    ReceiveRecord(channel, In({}));
    ReceiveRecords(channel, In({}), kLongestAnswerBytes);
  } catch (const Error&) {
  }
  const Probe probe = ToProbe(ParseRecords(bytes));
  PlanInterfaces(probe);
  for (const ProbedHost& host : probe.hosts) AddressesToTry(host);
  JudgeFiles(bytes, ReadLog);
}

// Whatever precedes a credential's value in a quote, the value does not come out.
void RedactQuote(const std::string& bytes) {
  const std::string secret = "Zq9MadeUp";
  Redactor redactor(Vocabulary(), IsKnownSetting);
  const std::string quote = bytes + " " + secret;
  redactor.names().Learn(quote);
  redactor.LearnValues("API_KEY=" + secret);
  redactor.AddQuote(quote);
  if (redactor.Hide(quote).ends_with(secret)) std::abort();
  WithoutCredentials(bytes);
}

}  // namespace

const std::map<std::string, std::function<void(const std::string&)>>& FuzzTargets() {
  const auto with = [](auto read) { return [read](const std::string& bytes) { JudgeFiles(bytes, read); }; };
  const auto named = [](const char* name) { return [name](const std::string& bytes) { ReadContainer(bytes, name); }; };
  static const std::map<std::string, std::function<void(const std::string&)>> targets = {
      {"text", with(ReadLog)},
      {"tables", with(ReadTable)},
      {"traces", with(ReadOneTrace)},
      {"pickle", with(ReadDump)},
      {"recordings", with(ReadLog)},
      {"probe", ReadProbeMessages},
      {"redaction", RedactQuote},
      {"archives", named("logs")},
      {"envelopes", named("json.log")},
      {"notebooks", named("train.ipynb")},
      {"wandb", ReadWandb},
      {"events", named("events.out.tfevents")},
      {"nsight", named("report.sqlite")}};
  return targets;
}

}  // namespace paceline
