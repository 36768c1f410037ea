// The SQLite export of Nsight Systems. It stores the job's environment, of which nothing is read.

#include "importers/trace/nsight.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/command.h"
#include "importers/trace/event_store.h"

namespace paceline {
namespace {

using Row = SqliteFile::Row;

constexpr size_t kMostProcesses = 256;
constexpr size_t kMostCachedNames = 20'000;
constexpr size_t kLongestNameBytes = 4096;
constexpr size_t kMostNameBytes = 256 << 20;  // Of all processes.
constexpr size_t kMostArguments = 1024;
constexpr int64_t kMostEvents = 200'000'000;
constexpr int64_t kLatestNanoseconds = 10'000'000'000'000'000;  // From the session's start: over 100 days.
constexpr double kStepsCoverShare = 0.5;                        // Less, and `step` marks only the optimizer's.
constexpr int kIdBits = 24;                                     // A global id ends in a process's and a thread's.
constexpr int64_t kIdMask = (1 << kIdBits) - 1;

struct Process {
  TraceEvents events;
  EventStore store{events};
  std::map<int64_t, int64_t> kernels;  // By device.
  bool runs_nccl = false;

  int64_t device() const {
    return std::ranges::max_element(kernels, {}, [](auto own) { return own.second; })->first;
  }
};

// CUPTI's kinds of copy and of memory.
std::string CopyName(int64_t kind, int64_t from, int64_t to) {
  const auto memory = [](int64_t own) { return own == 0 ? "Pageable" : "Pinned"; };
  if (kind == 1 || kind == 3 || kind == 11) return fmt::format("Memcpy HtoD ({})", memory(from));
  if (kind == 2 || kind == 4 || kind == 12) return fmt::format("Memcpy DtoH ({})", memory(to));
  return "Memcpy DtoD";
}

// Gives the ranges that scripts put around each step, around the loader and around the optimizer torch's names.
void RenameRanges(TraceEvents& events) {
  static const Pattern step(R"((?i)^(?:train(?:ing)?[ _]?)?(?:step|iter(?:ation)?|batch)[ _#:=-]*(\d{0,9})$)");
  static const Pattern loader(R"((?i)^(?:data[ _]?load(?:er|ing)?|load[ _]?(?:data|batch)|(?:get|next)[ _]batch)$)");
  static const Pattern optimizer(R"((?i)^opt(?:im(?:izer)?)?(?:[ _.]step(?:\(\))?)$)");
  std::vector<bool> is_step(events.names.size());
  for (size_t i = 0; EventName & name : events.names) {
    const bool is_range = name.category == Category::kAnnotation;
    if (is_range && name.text.starts_with("ProfilerStep#")) return;
    is_step[i++] = is_range && step.Matches(name.text);
    if (is_range && loader.Matches(name.text)) name.text = "enumerate(DataLoader)";
    if (is_range && optimizer.Matches(name.text)) name.text = "Optimizer.step#";
  }
  double covered = 0;
  int64_t count = 0;
  int64_t first = kLatestNanoseconds;
  int64_t last = -kLatestNanoseconds;
  for (const Track& track : events.tracks) {
    for (const Span& span : track.spans) {
      if (!is_step[span.name]) continue;
      ++count;
      covered += static_cast<double>(span.duration);
      first = std::min(first, span.start);
      last = std::max(last, span.end());
    }
  }
  if (count < 2 || covered < kStepsCoverShare * static_cast<double>(last - first)) return;
  for (size_t i = 0; i < is_step.size(); ++i) {
    if (is_step[i]) events.names[i].text = "ProfilerStep#" + std::string(step.Capture(events.names[i].text));
  }
}

class ExportReader {
 public:
  explicit ExportReader(SqliteFile& file) : file_(file) {}

  std::vector<TraceEvents> Read() {
    ReadKernels();
    ReadCopies();
    ReadThreads();
    std::vector<Process*> ranks;
    // SQLite fills a page that is cut off with zeros, which turn a row or two into another process's.
    for (auto& [id, process] : processes_) {
      if (!file_.is_damaged() || process.events.count > 1) ranks.push_back(&process);
    }
    std::ranges::stable_sort(ranks, {}, &Process::device);
    TraceHeader header = ReadHeader();
    if (std::ranges::any_of(ranks, &Process::runs_nccl)) header.backend = "nccl";
    const int first_rank = PlaceAmongHosts(static_cast<int>(ranks.size()), header);
    std::vector<TraceEvents> traces;
    for (Process* process : ranks) {
      TraceEvents& events = traces.emplace_back(std::move(process->events));
      events.header = header;
      if (ranks.size() > 1 || header.world_size) events.header.rank = first_rank + std::ssize(traces) - 1;
      events.is_cut = file_.is_damaged();
      RenameRanges(events);
    }
    return traces;
  }

 private:
  std::string_view NameOf(int64_t id) {
    if (names_.size() == kMostCachedNames) names_.clear();
    const auto [name, is_new] = names_.try_emplace(id);
    if (is_new) name->second = file_.StringOf(id).substr(0, kLongestNameBytes);
    return name->second;
  }

  // Only the first kernel of a process brings it in, so that launchers and a loader's workers are no ranks.
  Process* ProcessOf(int64_t global_id, bool is_kernel) {
    const auto found = processes_.find(global_id >> kIdBits);
    if (found != processes_.end()) return &found->second;
    if (!is_kernel) return nullptr;
    if (processes_.size() == kMostProcesses)
      throw Error(fmt::format("it has over {} processes on GPUs, which is the limit", kMostProcesses));
    return &processes_[global_id >> kIdBits];
  }

  // Each query begins with the start, the end, the global id and the correlation. A device's go on with it and a
  // stream.
  void Add(const Row& row, std::string_view category, std::string_view name, int64_t bytes = 0) {
    const bool on_device = category == "kernel" || category.starts_with("gpu_");
    const int64_t start = row.Integer(0);
    const int64_t end = row.Integer(1);
    const int64_t id = row.Integer(2);
    if (!row.Has(0)) return;
    const bool is_timed = start > -kLatestNanoseconds && start <= end && end < kLatestNanoseconds;
    Process* const process = ProcessOf(id, category == "kernel" && is_timed);
    if (process == nullptr) return;
    process->events.damaged += !is_timed;
    if (!is_timed) return;
    if (++events_ > kMostEvents)
      throw Error(fmt::format("it has over {} events, which is the limit", FormatCount(kMostEvents)));
    const std::string owner = std::to_string(on_device ? row.Integer(4) : (id >> kIdBits) & kIdMask);
    const std::string thread = std::to_string(on_device ? row.Integer(5) : id & kIdMask);
    arguments_.assign("\"correlation\":").append(std::to_string(row.Integer(3)));
    if (bytes > 0) arguments_.append(",\"bytes\":").append(std::to_string(bytes));
    const size_t names = process->events.names.size();
    process->store.Add({category, name, owner, thread, arguments_, start, end - start});
    if (process->events.names.size() > names && (name_bytes_ += name.size()) > kMostNameBytes)
      throw Error(fmt::format("its events' names take over {}, which is the limit", FormatBytes(kMostNameBytes)));
    if (category != "kernel") return;
    ++process->kernels[row.Integer(4)];
    process->runs_nccl |= name.starts_with("nccl");
  }

  void ReadKernels() {
    file_.ForEachRow(
        "CUPTI_ACTIVITY_KIND_KERNEL",
        {"start", "end", "globalPid", "correlationId", "deviceId", "streamId", "demangledName", "shortName"},
        [&](const Row& row) { Add(row, "kernel", NameOf(row.Integer(row.Has(6) ? 6 : 7))); });
    // By default a graph is traced whole, without its kernels.
    file_.ForEachRow("CUPTI_ACTIVITY_KIND_GRAPH_TRACE",
                     {"start", "end", "globalPid", "correlationId", "deviceId", "streamId"},
                     [&](const Row& row) { Add(row, "kernel", "cuda_graph"); });
  }

  void ReadCopies() {
    file_.ForEachRow("CUPTI_ACTIVITY_KIND_MEMCPY",
                     {"start", "end", "globalPid", "correlationId", "deviceId", "streamId", "copyKind", "srcKind",
                      "dstKind", "bytes"},
                     [&](const Row& row) {
                       Add(row, "gpu_memcpy", CopyName(row.Integer(6), row.Integer(7), row.Integer(8)), row.Integer(9));
                     });
    file_.ForEachRow("CUPTI_ACTIVITY_KIND_MEMSET",
                     {"start", "end", "globalPid", "correlationId", "deviceId", "streamId"},
                     [&](const Row& row) { Add(row, "gpu_memset", "Memset"); });
  }

  void ReadThreads() {
    file_.ForEachRow("CUPTI_ACTIVITY_KIND_RUNTIME", {"start", "end", "globalTid", "correlationId", "nameId"},
                     [&](const Row& row) { Add(row, "cuda_runtime", NameOf(row.Integer(4))); });
    file_.ForEachRow(
        "NVTX_EVENTS", {"start", "end", "globalTid", "correlationId", "text", "textId"}, [&](const Row& row) {
          if (!row.Has(1)) return;  // A mark, or a range that was still open.
          const std::string_view text = row.Has(4) ? row.Text(4) : NameOf(row.Integer(5));
          // emit_nvtx() adds these to an operator's name.
          const std::string_view name = Before(Before(Before(text, ", seq = "), ", op_id = "), ", sizes = ");
          const bool is_operator = name.size() < text.size() && ContainsAny(name, {"::", "Backward"});
          Add(row, is_operator && !name.starts_with("FSDP::") ? "cpu_op" : "user_annotation", name);
        });
  }

  TraceHeader ReadHeader() {
    TraceHeader header;
    file_.ForEachRow("TARGET_INFO_SYSTEM_ENV", {"name", "value"}, [&](const Row& row) {
      if (row.Text(0) == "Hostname") header.host = ToUtf8(row.Text(1), 64);
      if (row.Text(0) == "NvDriverVersion") header.versions = {{"driver", ToUtf8(row.Text(1), 64)}};
    });
    file_.ForEachRow("TARGET_INFO_GPU", {"name"}, [&](const Row& row) { header.gpus = {ToUtf8(row.Text(0), 64)}; });
    file_.ForEachRow("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs"},
                     [&](const Row& row) { header.base_time = row.Integer(0); });
    return header;
  }

  // Sets the world size where the command shows it, and returns the rank of the first process.
  int PlaceAmongHosts(int processes, TraceHeader& header) {
    std::vector<std::string> all_words;
    file_.ForEachRow("META_DATA_CAPTURE", {"name", "value"}, [&](const Row& row) {
      if (StartsWithAny(row.Text(0), {"PROCESS_0:COMMAND", "PROCESS_0:ARGUMENT_"}) && all_words.size() < kMostArguments)
        all_words.emplace_back(row.Text(1).substr(0, kLongestNameBytes));
    });
    std::span<const std::string> words = all_words;
    const std::optional<Command> command = TakeCommand(words);
    if (!command || command->launch.on_every_host) return 0;
    const Launch& launch = command->launch;
    const bool has_all = launch.ranks_per_host == processes || (launch.launcher == "python" && processes > 1);
    constexpr int kMostHosts = 65'536;
    if (!has_all || launch.hosts > kMostHosts || (launch.hosts > 1 && launch.host_index >= launch.hosts)) return 0;
    header.world_size = processes * std::max(1, launch.hosts);
    return launch.hosts > 1 ? processes * std::max(0, launch.host_index) : 0;
  }

  SqliteFile& file_;
  std::map<int64_t, Process> processes_;
  std::unordered_map<int64_t, std::string> names_;
  std::string arguments_;
  int64_t events_ = 0;
  size_t name_bytes_ = 0;
};

}  // namespace

bool IsNsightExport(SqliteFile& file) {
  return file.HasTable("StringIds") || file.HasTable("CUPTI_ACTIVITY_KIND_KERNEL");
}

std::vector<TraceEvents> ReadNsightExport(SqliteFile& file) { return ExportReader(file).Read(); }

}  // namespace paceline
