#include "ingest/trace_batch.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <mutex>

#include "base/decoding.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/trace/trace_reader.h"
#include "ingest/trace/summary.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostThreads = 8;
// Real traces unpack to 10 to 50 times their size.
constexpr double kLargestExpansion = 200;
constexpr double kAlwaysAllowedBytes = 256 << 20;
constexpr double kLargestTraceBytes = 100e9;
// Past this, a file waits for its turn, so that memory does not grow with the cores.
constexpr size_t kLargeTraceBytes = 512 << 20;

TraceResult Read(ByteSource& source, const std::string& name, double most_bytes,
                 const std::function<void(size_t)>& on_bytes) {
  TraceEvents events = ReadTrace(source, most_bytes, on_bytes);
  if (events.count == 0) {
    throw Error(events.is_cut ? "it is a profiler trace that is cut off before its first event"
                              : "it is a trace with no events of PyTorch's profiler");
  }
  std::vector<std::string> losses;
  if (events.is_cut) losses.push_back("it is cut off after " + Plural(static_cast<double>(events.count), "event"));
  if (events.damaged > 0)
    losses.push_back(Plural(static_cast<double>(events.damaged), "damaged event") + " had to be left out");
  if (events.payloads.size() == kMostPayloads)
    losses.push_back(
        fmt::format("it has {} distinct sizes and call sites, which is the limit", FormatCount(kMostPayloads)));
  TraceResult result{{.path = name, .formats = {"profiler-trace"}}, SummarizeTrace(std::move(events), name)};
  if (!losses.empty()) result.input.warning = Join(losses, ", and ");
  return result;
}

size_t UsableCores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

class Batch {
 public:
  explicit Batch(const std::vector<std::string>& paths) : paths_(paths), results_(paths.size()) {}

  std::vector<TraceResult> Run() && {
    std::vector<std::future<void>> workers(std::min({paths_.size(), UsableCores(), kMostThreads}));
    for (std::future<void>& worker : workers) worker = std::async(std::launch::async, [this] { Work(); });
    bool has_shown = false;
    for (std::future<void>& worker : workers) {
      while (worker.wait_for(500ms) == std::future_status::timeout) {
        if (isatty(STDERR_FILENO) == 0) continue;
        fmt::print(stderr, "\rReading traces: {}, {} of {} done\x1b[K", FormatBytes(static_cast<double>(bytes_)),
                   done_.load(), paths_.size());
        has_shown = true;
      }
    }
    if (has_shown) fmt::print(stderr, "\r\x1b[K");
    for (std::future<void>& worker : workers) worker.get();
    return std::move(results_);
  }

 private:
  void Work() {
    for (size_t index = next_++; index < paths_.size(); index = next_++, ++done_) {
      try {
        results_[index] = ReadFile(paths_[index]);
      } catch (const Error& error) {
        results_[index].input = {.path = paths_[index], .skipped = error.what(), .unreadable = true};
      }
    }
  }

  TraceResult ReadFile(const std::string& path) {
    std::error_code ignored;
    const auto file_bytes = static_cast<double>(std::filesystem::file_size(path, ignored));
    std::unique_lock turn(large_file_, std::defer_lock);
    size_t own_bytes = 0;
    const auto on_bytes = [&](size_t bytes) {
      bytes_ += bytes;
      if ((own_bytes += bytes) > kLargeTraceBytes && !turn.owns_lock()) turn.lock();
    };
    return Read(*Decode(OpenFile(path)), path,
                std::clamp(kLargestExpansion * file_bytes, kAlwaysAllowedBytes, kLargestTraceBytes), on_bytes);
  }

  const std::vector<std::string>& paths_;
  std::vector<TraceResult> results_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> done_ = 0;
  std::atomic<size_t> bytes_ = 0;
  std::mutex large_file_;
};

}  // namespace

TraceResult ReadTraceNow(ByteSource& source, const std::string& name) {
  return Read(source, name, kLargestTraceBytes, [](size_t) {});
}

std::vector<TraceResult> ReadTraceFiles(const std::vector<std::string>& paths) { return Batch(paths).Run(); }

}  // namespace paceline
