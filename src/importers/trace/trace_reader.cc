#include "importers/trace/trace_reader.h"

#include <fmt/core.h>

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/trace/event_bounds.h"
#include "importers/trace/event_store.h"
#include "importers/trace/json_text.h"

// The events are parsed a window at a time, cut at its last joint and closed with a bracket. When that is not valid
// JSON, because the guess was wrong or an event is damaged, the window's events are measured and parsed one by one.

namespace paceline {
namespace {

constexpr size_t kWindowBytes = 256 << 10;  // With simdjson's index, it stays in the cache.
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
    buffer_.erase(0, std::exchange(position_, 0));
    const size_t before = buffer_.size();
    while (!has_ended_ && buffer_.size() < before + std::max(kWindowBytes / 2, before)) {
      const std::string_view chunk = NextChunk();
      has_ended_ = chunk.empty();
      buffer_ += chunk;
    }
    size_ = buffer_.size();
    buffer_.append(EventParser::kPadding, ' ');
    on_bytes_(size_ - before);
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
      if (!ReadWindow() || has_ended_) is_closed = ReadSingly();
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

  bool ReadWindow() {
    const size_t joint = LastJoint(Unread());
    if (joint == kNone) return false;
    // The brackets replace the byte before the first event, which has been read, and the joint's comma.
    if (position_ == 0) {
      buffer_.insert(0, " ");
      position_ = 1;
      ++size_;
    }
    buffer_[position_ - 1] = '[';
    buffer_[position_ + joint] = ']';
    const bool is_valid = parser_.ParseArray({&buffer_[position_ - 1], joint + 2});
    buffer_[position_ + joint] = ',';
    if (is_valid) Commit(joint + 1);
    return is_valid;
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
        Commit(bounds.size);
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

  void Commit(size_t bytes) {
    for (const RawEvent& event : parser_.events()) store_.Add(event);
    trace_.damaged += parser_.untimed();
    position_ += bytes;
    ++parsed_;
  }

  ByteSource& source_;
  const double most_bytes_;
  const std::function<void(size_t)>& on_bytes_;
  TraceEvents trace_;
  EventStore store_{trace_};
  EventParser parser_;
  std::string outside_;
  std::string buffer_;
  size_t size_ = 0;  // Of the buffer, less its padding.
  size_t position_ = 0;
  double bytes_ = 0;
  int64_t parsed_ = 0;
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
