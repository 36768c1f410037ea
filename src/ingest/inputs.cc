#include "ingest/inputs.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/decoding.h"
#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/flight/flight_recorder.h"
#include "importers/scanner.h"
#include "importers/trace/trace_reader.h"
#include "ingest/dump_segment.h"
#include "ingest/trace_batch.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

constexpr size_t kWholeFile = std::numeric_limits<size_t>::max();
constexpr size_t kPatienceBytes = 2 << 20;  // For a file that a folder offers and whose name does not say "log".
constexpr int kMissesOfOneKind = 50;        // After this many, files named alike in a folder are a data set.
constexpr size_t kMostSkipsListed = 10;     // Further ones are counted by folder.

// Without a mark, UTF-16 cannot be told from binary data, so the message covers both.
constexpr const char* kNotText =
    "not text, or UTF-16 with no byte-order mark; convert that with `iconv -f UTF-16LE -t UTF-8` (or UTF-16BE)";

constexpr std::string_view kWhatItReads =
    "Paceline reads training logs and progress bars; NCCL, gloo and torchrun output;\n"
    "what `paceline run` and `probe` save; profiler traces; Flight Recorder dumps;\n"
    "launch commands and job scripts; tables of timings; profiler tables;\n"
    "collect_env and package lists; and the output of nvidia-smi, iperf, nccl-tests,\n"
    "ip addr, ethtool, ibstat, lspci, ping and top.";

// Why a file in a folder need not even be opened.
std::optional<std::string> ReasonToPassOver(const fs::path& path) {
  const std::string extension = Lower(path.extension().string());
  if (IsOneOf(extension, {".pt",   ".pth",    ".ckpt",    ".safetensors", ".bin", ".npy",  ".npz",     ".h5",
                          ".onnx", ".distcp", ".parquet", ".arrow",       ".jpg", ".jpeg", ".png",     ".wav",
                          ".flac", ".mp3",    ".mp4",     ".so",          ".pyc", ".mdb",  ".tfrecord"})) {
    return "a checkpoint or data";
  }
  if (IsOneOf(extension, {".tar", ".zip"}))
    return "an archive of packed or compressed files; unpack it if they are logs";
  // Source and its manuals mention every option and message, whether or not a run used it.
  if (IsOneOf(extension, {".py", ".ipynb", ".cc", ".cpp", ".cu", ".h", ".rst", ".html"}) || path.stem() == "README")
    return "source or documentation";
  return std::nullopt;
}

bool IsToolFolder(const fs::path& path) {
  const std::string name = path.filename().string();
  std::error_code ignored;
  return name.starts_with('.') || IsOneOf(name, {"__pycache__", "node_modules", "site-packages"}) ||
         fs::exists(path / "pyvenv.cfg", ignored);
}

// One of many such may hold the only error, and it may come late.
bool IsNamedAsLog(std::string_view name) { return ContainsAny(name, {".log", ".out", ".err", "stdout", "stderr"}); }

// For a file that is not text. The report names an unreadable file, and only counts the others.
InputSummary Refuse(InputSummary input, std::string_view head) {
  const std::string extension = Lower(fs::path(input.path).extension().string());
  const std::optional<Packing> packing = PackingOf(head);
  if (head.empty()) {
    input.skipped = "empty";
  } else if (IsOneOf(extension, {".xlsx", ".xls", ".ods"})) {
    input.skipped = "a workbook; save its table as CSV";
  } else if (packing && !Contains(head, "/data.pkl")) {  // torch.save writes a zip archive.
    input.skipped = fmt::format("it is {}; unpack it with `{}`", packing->description, packing->command);
    input.unreadable = IsNamedAsLog(BaseName(input.path)) || ContainsAny(BaseName(input.path), {".txt", "trace"});
  } else {
    input.skipped = packing ? "a checkpoint or data" : kNotText;
    input.unreadable = IsOneOf(extension, {".log", ".txt", ".out", ".err", ".csv"});
  }
  return input;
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

class InputReader {
 public:
  explicit InputReader(std::vector<InputSummary>& inputs) : inputs_(inputs) {}

  void Read(const std::string& path) {
    std::error_code ignored;
    if (path != "-" && fs::is_directory(path, ignored)) return ReadFolder(path);
    if (path == "-" && isatty(STDIN_FILENO) != 0) fmt::print(stderr, "Paste the text, then press Ctrl-D.\n");
    if (IsNew(path)) inputs_.push_back(ReadFile(path, kWholeFile));
  }

  Observations Finish() {
    std::vector<std::string> paths;
    for (const auto& [path, segment] : traces_) paths.push_back(path);
    std::vector<TraceResult> results = ReadTraceFiles(paths);
    std::map<std::string, InputSummary> summaries;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].segment) observations_.segments[traces_[i].second] = std::move(*results[i].segment);
      summaries[paths[i]] = std::move(results[i].input);
    }
    for (InputSummary& input : inputs_) {
      if (const auto summary = summaries.find(input.path); summary != summaries.end() && !input.skipped)
        input = summary->second;
    }
    std::erase_if(observations_.segments, [](const Run& segment) { return segment.files.empty(); });
    return std::move(observations_);
  }

 private:
  // The files of a folder whose names differ only in their numbers.
  struct Namesakes {
    int misses = 0;  // In a row. A file that is read makes up for as many again.
    size_t unopened = 0;
  };

  // A file that is given twice, or reached through a link, must not count as two runs.
  bool IsNew(const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    return seen_.insert(error ? path : real).second;
  }

  // Traces are read together at the end; until then each only holds its place among the segments.
  InputSummary AddTrace(const std::string& path, ByteSource& source, const InputSummary& input) {
    if (std::error_code ignored; path != "-" && fs::is_regular_file(path, ignored)) {
      traces_.emplace_back(path, observations_.segments.size());
      observations_.segments.emplace_back();
      return input;
    }
    TraceResult result = ReadTraceNow(source, input.path);
    observations_.segments.push_back(std::move(*result.segment));
    return result.input;
  }

  InputSummary ReadFile(const std::string& path, size_t patience_bytes) {
    InputSummary input{path == "-" ? "stdin" : path};
    try {
      const std::unique_ptr<PeekableSource> source = Decode(OpenFile(path));
      if (LooksLikeTrace(source->head())) return AddTrace(path, *source, input);
      if (LooksLikeFlightRecord(source->head())) {
        LimitsPassed limits;
        observations_.segments.push_back(ReadDumpSegment(*source, input.path, limits));
        if (!limits.empty()) input.warning = limits.Describe();
        input.formats = {"flight-recorder"};
        return input;
      }
      if (source->head().empty() || LooksBinary(source->head())) return Refuse(input, source->head());
      Segmenter segmenter(input.path, observations_);
      ScanResult result = ScanText(*source, segmenter, patience_bytes);
      segmenter.Finish(result.limits, result.last_time);
      if (result.formats.empty() && result.damage) throw Error(*result.damage);
      if (result.formats.empty()) input.skipped = "no known format";
      input.warning = WarningOf(result);
      input.formats = std::move(result.formats);
    } catch (const Error& error) {
      input.skipped = error.what();
      input.unreadable = true;
    }
    return input;
  }

  void ReadFolder(const fs::path& folder) {
    if (!IsNew(folder)) return;
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error))
      entries.push_back(*entry);
    if (error) inputs_.push_back({.path = folder.string(), .skipped = error.message(), .unreadable = true});
    std::ranges::sort(entries, {},
                      [](const fs::directory_entry& entry) -> const std::string& { return entry.path().native(); });

    std::map<std::string, Namesakes> namesakes;
    InputSummary unlisted{.path = folder.string(), .skipped = "more files with nothing to read", .files = 0};
    for (const fs::directory_entry& entry : entries) {
      const fs::path path = entry.path().lexically_normal();
      if (entry.is_directory(error)) {
        if (!IsToolFolder(path)) ReadFolder(path);
        continue;
      }
      const InputSummary input = ReadEntry(entry, path, namesakes);
      if (input.files == 0) continue;
      if (input.skipped && !input.unreadable && !input.warning && ++skips_ > kMostSkipsListed) {
        ++unlisted.files;
      } else {
        inputs_.push_back(input);
      }
    }
    if (unlisted.files > 0) inputs_.push_back(unlisted);
    for (const auto& [name, alike] : namesakes) {
      if (alike.unopened == 0) continue;
      const std::string warning = fmt::format(
          "{} named like {} held nothing known, which is the limit, so {} more went unread. Name a file to read it",
          Plural(kMissesOfOneKind, "file"), name, alike.unopened);
      inputs_.push_back({.path = folder.string(),
                         .skipped = "named like many with nothing to read",
                         .warning = warning,
                         .files = alike.unopened});
    }
  }

  // A file that goes unread for its namesakes is counted there, and the result stands for no file.
  InputSummary ReadEntry(const fs::directory_entry& entry, const fs::path& path,
                         std::map<std::string, Namesakes>& namesakes) {
    static const Pattern digits(R"(\d+)");
    if (std::optional<std::string> reason = ReasonToPassOver(path))
      return {.path = path.string(), .skipped = std::move(reason)};
    std::error_code error;
    if (entry.is_socket(error) && path.filename().string().starts_with(".paceline-")) return {.files = 0};  // Our own.
    // Opening a pipe would wait for ever. A broken link is opened, for its error.
    if (!entry.is_regular_file(error) && !error) return {.path = path.string(), .skipped = "not a regular file"};
    const std::string name = path.filename().string();
    Namesakes& alike = namesakes[digits.ReplaceAll(name, "#")];
    if (alike.misses >= kMissesOfOneKind && !IsNamedAsLog(name)) {
      ++alike.unopened;
      return {.files = 0};
    }
    if (!IsNew(path)) return {.path = path.string(), .skipped = "already read"};
    InputSummary input =
        ReadFile(path.string(), IsNamedAsLog(name) || Contains(name, "log") ? kWholeFile : kPatienceBytes);
    alike.misses = input.skipped ? alike.misses + 1 : -kMissesOfOneKind;
    return input;
  }

  std::vector<InputSummary>& inputs_;
  Observations observations_;
  std::vector<std::pair<std::string, size_t>> traces_;  // With the index of its segment.
  std::set<fs::path> seen_;
  size_t skips_ = 0;
};

}  // namespace

Observations ReadInputs(const std::vector<std::string>& paths, std::vector<InputSummary>& inputs) {
  std::vector<InputSummary> own;
  InputReader reader(own);
  for (const std::string& path : paths) reader.Read(path);
  Observations observations = reader.Finish();
  if (std::ranges::all_of(own, [](const InputSummary& input) { return input.skipped.has_value(); })) {
    std::string message = fmt::format("nothing usable in {}.\n", Join(paths, ", "));
    std::stable_partition(own.begin(), own.end(), [](const InputSummary& input) { return input.warning.has_value(); });
    for (size_t i = 0; i < std::min(own.size(), kMostSkipsListed); ++i)
      message += fmt::format("  {}: {}\n", own[i].path, own[i].warning.value_or(own[i].skipped.value_or("")));
    throw Error(message.append(kWhatItReads));
  }
  inputs.insert(inputs.end(), own.begin(), own.end());
  return observations;
}

InputSummary ReadText(const std::string& text, const std::string& name, Observations& observations) {
  Segmenter segmenter(name, observations);
  ScanResult result = ScanText(*OpenMemory(text, text.size()), segmenter, kWholeFile);
  segmenter.Finish(result.limits);
  return {.path = name, .formats = result.formats, .warning = WarningOf(result)};
}

}  // namespace paceline
