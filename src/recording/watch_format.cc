#include "recording/watch_format.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr int kMostRanks = 1 << 16;
constexpr size_t kMostOfOneRank = 64;
constexpr size_t kMostRanksOfOneHost = 1024;

// `0,3,4`; or `first:step:count`.
std::vector<int> ParseMembers(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string_view part : Split(text, Contains(text, ":") ? ":" : ",")) {
    if (const std::optional<int> number = ParseInt(part); number >= 0 && number < kMostRanks)
      numbers.push_back(*number);
  }
  if (!Contains(text, ":") || numbers.size() != 3) return numbers;
  std::vector<int> members;
  for (int rank = numbers[0]; std::ssize(members) < numbers[2] && rank < kMostRanks; rank += std::max(1, numbers[1]))
    members.push_back(rank);
  return members;
}

std::optional<int> WholeIn(const Record& record, std::string_view key) {
  return record.Find(key) ? std::optional(record.Whole(key)) : std::nullopt;
}

WatchedRank ToRank(const Record& record, const Source& source) {
  const std::string_view life = record.Text("life");
  return {.rank = record.Find("rank") ? std::min(record.Whole("rank"), kMostRanks) : -1,
          .group_size = std::min(record.Whole("size"), kMostRanks),
          .pid = record.Whole("pid"),
          .backend = record.String("backend"),
          .life = life == "ended"     ? Life::kEnded
                  : life == "stopped" ? Life::kStopped
                                      : Life::kRunning,
          .exit_code = WholeIn(record, "exit"),
          .signal = record.Whole("signal"),
          .ended_first = record.Number("first") > 0,
          .holds_gil = record.Number("gil") > 0,
          .awaits_work = record.Number("awaits") > 0,
          .backwards = record.Number("backwards"),
          .source = source};
}

}  // namespace

void WatchReader::Add(const Record& record, const Source& source) {
  if (record.type == kWatchMagic) {
    watch_.launch = record.Text("launch");
    host_ = record.Text("host");
  } else if (record.type == "stall" || record.type == "end") {
    next_ = {.launch = watch_.launch,
             .job = record.String("job"),
             .master = record.String("master"),
             .is_stall = record.type == "stall",
             .was_interrupted = record.Number("interrupted") > 0,
             .idle_seconds = record.Number("idle_seconds"),
             .source = source};
  } else if (record.type == "declared") {
    watch_.is_declared = watch_.is_stall;
  } else if (record.type == "resumed") {
    watch_ = {.launch = watch_.launch};
  } else if (next_ && record.type == "complete") {
    if (next_->is_stall || !watch_.is_declared) watch_ = std::move(*next_);
    next_.reset();
  } else if (next_ && record.type == "rank" && next_->ranks.size() < kMostRanksOfOneHost) {
    next_->ranks.emplace_back(ToRank(record, source)).host = host_;
  } else if (next_ && !next_->ranks.empty()) {
    AddToRank(record, source, next_->ranks.back());
  }
}

void WatchReader::AddToRank(const Record& record, const Source& source, WatchedRank& rank) {
  if (record.type == "call" && rank.calls.size() < kMostOfOneRank) {
    rank.calls.push_back({.group = record.String("group"),
                          .members = ParseMembers(record.Text("members")),
                          .name = record.String("name"),
                          .bytes = record.Number("bytes"),
                          .from = WholeIn(record, "src"),
                          .to = WholeIn(record, "dst"),
                          .before = record.Find("before"),
                          .after = record.Find("after"),
                          .order = static_cast<int64_t>(record.Number("order")),
                          .is_async = record.Number("async") > 0,
                          .is_inside = record.Text("state") != "out",
                          .has_raised = record.Text("state") == "raised",
                          .line = record.String("at"),
                          .source = source});
  } else if (record.type == "frame" && rank.stack.size() < kMostOfOneRank) {
    rank.stack.push_back(record.String("at"));
    rank.stack_sources.push_back(source);
  }
}

}  // namespace paceline
