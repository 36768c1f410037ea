#include "importers/trace/trace_reader.h"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/trace/event_bounds.h"
#include "importers/trace/event_store.h"
#include "importers/trace/json_text.h"

// The events are parsed a window at a time, cut at its last joint and closed with a bracket. When that is not valid
// JSON, because the guess was wrong or an event is damaged, the window's events are measured and parsed one by one.
// Two threads take windows in turn. Each reads, parses and stores its own, which so stays in that core's cache.

namespace paceline {
namespace {

constexpr size_t kWindowBytes = 200 << 10;
constexpr size_t kLargestEventBytes = 16 << 20;
constexpr size_t kLargestHeaderBytes = 64 << 20;
constexpr size_t kNone = std::string_view::npos;

std::optional<int> CountAt(std::string_view text) {
  constexpr int64_t kMostRanks = 1 << 24;
  const std::optional<int64_t> value = IntegerAt(text);
  return value >= 0 && value <= kMostRanks ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

// `text` is all that is outside the events: some keys come after them.
TraceHeader ReadHeader(std::string_view text) {
  const auto short_text = [](std::string_view value) { return ToUtf8(StringAt(value), 100); };
  const std::string_view group = ContainerAt(AtKey(text, "\"distributedInfo\""));
  TraceHeader header{.rank = CountAt(AtKey(group, "\"rank\"")),
                     .world_size = CountAt(AtKey(group, "\"world_size\"")),
                     .backend = short_text(AtKey(group, "\"backend\"")),
                     .host = short_text(AtKey(text, "\"host_name\"")),
                     .base_time = IntegerAt(AtKey(text, "\"baseTimeNanoseconds\"")).value_or(0)};
  std::string_view devices = ContainerAt(AtKey(text, "\"deviceProperties\""));
  while (!(devices = AtKey(devices, "\"name\"")).empty()) header.gpus.push_back(short_text(devices));
  if (const std::string nccl = short_text(AtKey(group, "\"nccl_version\"")); !nccl.empty() && IsDigit(nccl[0]))
    header.versions.emplace_back("NCCL", nccl);
  if (const std::optional<int> cuda = CountAt(AtKey(text, "\"cuda_runtime_version\"")); cuda > 0)
    header.versions.emplace_back("CUDA", fmt::format("{}.{}", *cuda / 1000, *cuda % 1000 / 10));
  return header;
}

// A stretch of whole events. The two threads' windows must share no cache line.
struct alignas(64) Window {
  std::string text;
  std::string_view array;  // Empty once it is stored.
  size_t number = 0;
  EventParser parser;
};

class TraceReader {
 public:
  TraceReader(ByteSource& source, double most_bytes, const std::function<void(size_t)>& on_bytes)
      : source_(source), most_bytes_(most_bytes), on_bytes_(on_bytes) {}

  TraceEvents Read() && {
    if (FindEvents()) ReadEvents();
    trace_.header = ReadHeader(outside_);
    return std::move(trace_);
  }

 private:
  std::string_view Unread() const { return std::string_view(buffer_).substr(position_, size_ - position_); }

  // Reads a window more, or as much again as is unread. Returns false at the end.
  bool Fill() {
    buffer_.resize(size_);
    const size_t kept = std::min<size_t>(position_, 1);  // A window needs a byte before it.
    buffer_.erase(0, std::exchange(position_, kept) - kept);
    const size_t before = buffer_.size();
    while (!has_ended_ && buffer_.size() < before + std::max(kWindowBytes, before)) {
      const std::string_view chunk = NextChunk();
      has_ended_ = chunk.empty();
      buffer_ += chunk;
    }
    size_ = buffer_.size();
    buffer_.append(EventParser::kPadding, ' ');
    unreported_bytes_ += size_ - before;
    if (std::this_thread::get_id() == caller_) on_bytes_(std::exchange(unreported_bytes_, 0));
    if ((bytes_ += static_cast<double>(size_ - before)) > most_bytes_)
      throw Error(
          fmt::format("it unpacks to over {}, which is the limit for a file of its size", FormatBytes(most_bytes_)));
    return size_ > before;
  }

  std::string_view NextChunk() {
    try {
      return source_.Next();
    } catch (const Error&) {
      if (bytes_ == 0 && buffer_.empty()) throw;
      return {};  // Damaged gzip data is one more way to be cut off.
    }
  }

  // Leaves the position after the events' opening bracket.
  bool FindEvents() {
    while (Fill()) {
      const std::string_view text = Trim(Unread(), kJsonSpace);
      const std::string_view events = text.starts_with('[') ? text : AtKey(text, "\"traceEvents\"");
      if (events.starts_with('[')) {
        position_ = events.data() - buffer_.data() + 1;
        outside_ = buffer_.substr(0, position_);
        return true;
      }
      if (size_ > kLargestHeaderBytes)
        throw Error(fmt::format("its first {} have no traceEvents", FormatBytes(kLargestHeaderBytes)));
    }
    trace_.is_cut = !Trim(Unread(), kJsonSpace).ends_with('}');
    return false;
  }

  void ReadEvents() {
    bool is_closed = false;
    double last_event_at = bytes_;
    do {
      const int64_t before = parsed_;
      ReadWindows();
      is_closed = ReadSingly();
      if (parsed_ != before) last_event_at = bytes_;
      if (!is_closed && bytes_ - last_event_at > kLargestEventBytes)
        throw Error(fmt::format("it has {} with no whole event, which is the limit", FormatBytes(kLargestEventBytes)));
    } while (!is_closed && !has_ended_ && (Fill(), true));

    trace_.is_cut = !is_closed;
    do {
      outside_ += Unread();
      position_ = size_;
    } while (is_closed && outside_.size() < kLargestHeaderBytes && Fill());
  }

  // Goes on until what is unread must be read singly.
  void ReadWindows() {
    has_stopped_ = has_failed_ = false;
    std::future<void> helper;
    if (!has_ended_) helper = std::async(std::launch::async, [this] { Work(windows_[1]); });
    Work(windows_[0]);
    if (helper.valid()) helper.get();
    const bool later = windows_[1].number > windows_[0].number;
    PutBack(windows_[later]);
    PutBack(windows_[!later]);
  }

  void Work(Window& window) {
    while (Take(window)) StoreInTurn(window, window.parser.ParseArray(window.array));
  }

  bool Take(Window& window) {
    const std::lock_guard lock(reading_);
    if (std::exchange(has_stopped_, true) || has_failed_) return false;  // It stays set if Fill throws.
    size_t joint = LastJoint(Unread());
    if (joint == kNone && Unread().size() < kWindowBytes && Fill()) joint = LastJoint(Unread());
    if (joint == kNone) return false;
    has_stopped_ = false;
    // The window takes the buffer, so that only what follows the joint is copied.
    const size_t first = std::exchange(position_, 1);
    const size_t comma = first + joint;
    window.text.assign(" ").append(buffer_, comma + 1);
    std::swap(window.text, buffer_);
    size_ -= comma;
    // The bytes on both sides of the events become brackets.
    window.text[first - 1] = '[';
    window.text[comma] = ']';
    window.array = std::string_view(window.text).substr(first - 1, joint + 2);
    window.number = taken_++;
    return true;
  }

  // An invalid window is left to be put back, and so is the one after it.
  void StoreInTurn(Window& window, bool is_valid) {
    std::unique_lock lock(storing_);
    turn_passed_.wait(lock, [&] { return turn_ == window.number; });
    ++turn_;
    turn_passed_.notify_one();
    if (!is_valid) has_failed_ = true;
    if (has_failed_) return;
    try {
      Store(window.parser);
    } catch (...) {
      has_failed_ = true;
      throw;
    }
    window.array = {};
  }

  void PutBack(Window& window) {
    if (window.array.empty()) return;
    const std::string events = std::string(window.array.substr(1, window.array.size() - 2)) + ",";
    buffer_.insert(position_, events);
    size_ += events.size();
    window.array = {};
  }

  // Returns whether it has come to the end of the events.
  bool ReadSingly() {
    while (true) {
      position_ += std::min(Unread().find_first_not_of(" \t\r\n,"), Unread().size());
      const std::string_view text = Unread();
      if (text.empty() || text[0] == ']') return !text.empty();
      const EventBounds bounds = MeasureEvent(text);
      if (bounds.state == EventBounds::kTooDeep)
        throw Error(fmt::format("it nests deeper than {} levels, which is the limit", kDeepestNesting));
      if (bounds.state == EventBounds::kWhole && parser_.ParseObject(text.substr(0, bounds.size))) {
        Store(parser_);
        position_ += bounds.size;
        continue;
      }
      if (bounds.state == EventBounds::kUnfinished && !has_ended_) return false;
      const size_t joint = bounds.state == EventBounds::kUnfinished ? kNone : FirstJoint(text);
      if (joint == kNone) return has_ended_ && SkipLastEvent(text);
      ++trace_.damaged;
      position_ += joint + 1;
    }
  }

  // The last event is damaged if the events' bracket closes after it, and else cut. A list of its own is no sign.
  bool SkipLastEvent(std::string_view text) {
    for (size_t brace = text.find('}'); brace != kNone; brace = text.find('}', brace + 1)) {
      const size_t next = text.find_first_not_of(kJsonSpace, brace + 1);
      if (next == kNone || text[next] != ']' || Contains(text.substr(0, brace), "[{")) continue;
      ++trace_.damaged;
      position_ += next;
      return true;
    }
    return false;
  }

  void Store(const EventParser& parser) {
    for (const RawEvent& event : parser.events()) store_.Add(event);
    trace_.damaged += parser.untimed();
    ++parsed_;
  }

  ByteSource& source_;
  const double most_bytes_;
  const std::function<void(size_t)>& on_bytes_;
  TraceEvents trace_;
  EventStore store_{trace_};
  EventParser parser_;
  std::array<Window, 2> windows_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<bool> has_failed_ = false;

  std::mutex storing_;  // While both threads work, for these and the store.
  std::condition_variable turn_passed_;
  size_t turn_ = 0;
  int64_t parsed_ = 0;

  std::mutex reading_;  // The same for these and the source.
  size_t taken_ = 0;
  bool has_stopped_ = false;
  size_t unreported_bytes_ = 0;
  std::string outside_;
  std::string buffer_;
  size_t size_ = 0;  // Of the buffer, less its padding.
  size_t position_ = 0;
  double bytes_ = 0;
  bool has_ended_ = false;
};

}  // namespace

bool LooksLikeTrace(std::string_view head) {
  head = Trim(head, kJsonSpace);
  if (head.starts_with('[')) return Trim(head.substr(1), kJsonSpace).starts_with('{') && !AtKey(head, "\"ph\"").empty();
  return head.starts_with('{') && ContainsAny(head, {"\"traceEvents\"", "\"deviceProperties\"", "\"distributedInfo\""});
}

TraceEvents ReadTrace(ByteSource& source, double most_bytes, const std::function<void(size_t)>& on_bytes) {
  return TraceReader(source, most_bytes, on_bytes).Read();
}

}  // namespace paceline
