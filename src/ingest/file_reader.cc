#include "ingest/file_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <span>

#include "base/decoding.h"
#include "base/error.h"
#include "base/text.h"
#include "importers/flight/flight_recorder.h"
#include "importers/text/notebook.h"
#include "importers/trace/nsight.h"
#include "importers/trace/trace_reader.h"
#include "importers/trackers/trackers.h"
#include "ingest/dump_segment.h"
#include "ingest/trace/summary.h"
#include "ingest/trace_batch.h"
#include "ingest/tracker_runs.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

// Without a mark, UTF-16 cannot be told from binary data, so the message covers both.
constexpr const char* kNotText =
    "not text, or UTF-16 with no byte-order mark; convert that with `iconv -f UTF-16LE -t UTF-8` (or UTF-16BE)";

// For a file that is not text. The report names an unreadable file, and only counts the others.
InputSummary Refuse(InputSummary input, std::string_view head) {
  const std::string extension = Lower(fs::path(input.path).extension().string());
  const std::optional<Packing> packing = PackingOf(head);
  if (head.empty()) {
    input.skipped = "empty";
  } else if (IsNamedAsWorkbook(input.path)) {
    input.skipped = "a workbook; save its table as CSV";
  } else if (extension == ".nsys-rep" || extension == ".qdrep") {
    input.skipped = "a report of Nsight Systems; convert it with `nsys export --type sqlite`";
  } else if (packing && !Contains(head, "/data.pkl")) {  // torch.save writes a zip archive.
    input.skipped = fmt::format("it is {}; unpack it with `{}`", packing->description, packing->command);
    input.unreadable = IsNamedAsLog(BaseName(input.path)) || ContainsAny(BaseName(input.path), {".txt", "trace"});
  } else {
    input.skipped = packing ? "a checkpoint or data" : kNotText;
    input.unreadable = IsOneOf(extension, {".log", ".txt", ".out", ".err", ".csv"});
  }
  return input;
}

InputSummary Summarize(const std::string& name, ScanResult result, std::string_view if_unknown) {
  if (result.formats.empty() && result.damage) throw Error(*result.damage);
  InputSummary input{.path = name, .warning = WarningOf(result)};
  if (result.formats.empty()) input.skipped = if_unknown;
  input.formats = std::move(result.formats);
  return input;
}

bool IsPlainDatabase(const std::string& path) { return LooksLikeSqlite(PeekableSource(OpenFile(path)).head()); }

}  // namespace

bool IsNamedAsLog(std::string_view name) { return ContainsAny(name, {".log", ".out", ".err", "stdout", "stderr"}); }

bool IsNamedAsWorkbook(std::string_view name) {
  return IsOneOf(Lower(fs::path(name).extension().string()), {".xlsx", ".xlsm", ".xls", ".ods"});
}

std::optional<std::string> WarningOf(const ScanResult& result) {
  if (result.gave_up) {
    return fmt::format(
        "nothing in its first {} MB is known, which is the limit in a folder. Name the file to read it all",
        kPatienceBytes >> 20);
  }
  std::vector<std::string> losses;
  if (result.damage) losses.push_back(*result.damage);
  if (!result.limits.empty()) losses.push_back(result.limits.Describe());
  return losses.empty() ? std::nullopt : std::optional(Join(losses, ", and "));
}

InputSummary FileReader::Read(std::unique_ptr<PeekableSource> source, const std::string& name, bool is_on_disk,
                              size_t patience_bytes) {
  // Decoding would take the NULs out of these.
  const std::string_view head = source->head();
  if (LooksLikeSqlite(head)) return ReadDatabase(*source, name, is_on_disk && IsPlainDatabase(name));
  if (LooksLikeWandbFile(head)) return ReadWandb(*source, name);
  if (LooksLikeEvents(head)) return ReadTracker(name, [&](FactSink& sink) { return ReadEvents(*source, sink); });
  if (PackingOf(head)) return Refuse({name}, head);
  return ReadDecoded(*Decode(std::move(source)), name, is_on_disk, patience_bytes);
}

InputSummary FileReader::ReadDecoded(PeekableSource& source, const std::string& name, bool is_on_disk,
                                     size_t patience_bytes) {
  const std::string_view head = source.head();
  if (IsWandbText(name, head))
    return ReadTracker(name, [&](FactSink& sink) { return ReadWandbText(name, source, sink); });
  if (LooksLikeNotebook(head)) {
    const size_t first = segments().size();
    const bool has_lines = NotebookHasLines(head);
    InputSummary input = ReadLog(*OpenNotebookOutputs(source), name, patience_bytes);
    if (patience_bytes != kWholeFile && !input.skipped &&
        std::ranges::none_of(std::span(segments()).subspan(first), &Run::Trains))
      idle_notebooks_.insert(name);
    input.has_lines = has_lines;
    return input;
  }
  if (LooksLikeTrace(head)) return ReadTrace(source, name, is_on_disk);
  if (LooksLikeFlightRecord(head)) {
    LimitsPassed limits;
    segments().push_back(ReadDumpSegment(source, name, limits));
    return Summarize(name, {.formats = {"flight-recorder"}, .limits = limits}, "");
  }
  if (head.empty() || LooksBinary(head)) return Refuse({name}, head);
  return ReadLog(source, name, patience_bytes);
}

InputSummary FileReader::ReadLog(ByteSource& source, const std::string& name, size_t patience_bytes) {
  Segmenter segmenter(name, observations_);
  ScanResult result = ScanText(source, segmenter, patience_bytes);
  segmenter.Finish(result.limits, result.last_time);
  return Summarize(name, std::move(result), "no known format");
}

InputSummary FileReader::ReadTrace(ByteSource& source, const std::string& name, bool is_on_disk) {
  if (is_on_disk) {
    traces_.emplace_back(name, segments().size());
    segments().emplace_back();
    return {name};
  }
  TraceResult result = ReadTraceNow(source, name);
  segments().push_back(std::move(*result.segment));
  return result.input;
}

InputSummary FileReader::ReadDatabase(ByteSource& source, const std::string& name, bool is_on_disk) {
  SqliteFile file = is_on_disk ? SqliteFile(name) : SqliteFile(source);
  const bool is_export = IsNsightExport(file);
  std::vector<TraceEvents> traces = is_export ? ReadNsightExport(file) : std::vector<TraceEvents>();
  ScanResult result;
  if (file.is_damaged()) result.damage = "the database is cut off or damaged";
  for (TraceEvents& events : traces) {
    if (events.damaged > 0 && !result.damage) result.damage = "events with impossible times had to be left out";
    segments().push_back(SummarizeTrace(std::move(events), name));
    result.formats = {"nsight-systems"};
  }
  return Summarize(name, std::move(result),
                   is_export ? "an export of Nsight Systems with no kernels; profile with `--trace=cuda,nvtx`"
                             : "a database, but no export of Nsight Systems");
}

// However its facts look, the file is one segment.
template <typename Import>
InputSummary FileReader::ReadTracker(const std::string& name, Import import) {
  Observations own;
  Segmenter segmenter(name, own);
  ScanResult result = import(segmenter);
  segmenter.Finish(result.limits);
  if (!result.formats.empty()) {
    if (own.segments.empty()) own.segments.push_back({.files = {name}});
    MergeSegments(own.segments, 0);
    segments().push_back(std::move(own.segments[0]));
    tracker_files_.insert(name);
  }
  return Summarize(name, std::move(result), "TensorBoard's events, with no training figure that is known to be timed");
}

InputSummary FileReader::ReadWandb(ByteSource& source, const std::string& name) {
  Observations console;
  InputSummary input = ReadTracker(name, [&](FactSink& sink) {
    Segmenter segmenter(name, console);
    ScanResult result = ReadWandbFile(source, segmenter, sink);
    segmenter.Finish(result.limits, result.last_time);
    return result;
  });
  MergeSegments(console.segments, 0);
  if (!console.segments.empty()) segments().push_back(std::move(console.segments[0]));
  observations_.machine.Append(console.machine);
  input.has_lines = false;
  return input;
}

// A project's folder has notebooks for plots and data, whose old errors are not the job's.
void FileReader::DropIdleNotebooks(std::vector<InputSummary>& inputs) {
  const auto is_idle = [&](const Run& segment) { return idle_notebooks_.contains(segment.files[0]); };
  if (std::ranges::none_of(segments(), [&](const Run& run) { return !is_idle(run) && (run.Trains() || run.Failed()); }))
    return;
  std::erase_if(segments(), is_idle);
  for (InputSummary& input : inputs) {
    if (idle_notebooks_.contains(input.path))
      input = {.path = input.path, .skipped = "a notebook that shows no training; name it to read it"};
  }
}

Observations FileReader::Finish(std::vector<InputSummary>& inputs) {
  std::vector<std::string> paths;
  for (const auto& [path, segment] : traces_) paths.push_back(path);
  std::vector<TraceResult> results = ReadTraceFiles(paths);
  std::map<std::string, InputSummary> summaries;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].segment) segments()[traces_[i].second] = std::move(*results[i].segment);
    summaries[paths[i]] = std::move(results[i].input);
  }
  for (InputSummary& input : inputs) {
    if (const auto summary = summaries.find(input.path); summary != summaries.end() && !input.skipped)
      input = summary->second;
  }
  std::erase_if(segments(), [](const Run& segment) { return segment.files.empty(); });
  if (!idle_notebooks_.empty()) DropIdleNotebooks(inputs);
  MergeTrackerRuns(segments(), tracker_files_);
  return std::move(observations_);
}

}  // namespace paceline
