#include "recording/watch_format.h"

#include <fmt/core.h>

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

RankState ToRank(const Record& record, const Source& source) {
  const std::string_view life = record.Text("life");
  return {.rank = record.Find("rank") ? record.Whole("rank") : -1,
          .group_size = record.Whole("size"),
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

// The counts before and after a call are absent where ranks may differ in them.
Call ToCall(const Record& record, const Source& source, const RankState& rank) {
  const std::optional<int64_t> before = WholeIn(record, "before");
  const std::optional<int64_t> after = WholeIn(record, "after");
  const bool has_ended = rank.backend == "gloo" && !(record.Number("async") > 0);
  return {{.operation = record.String("name"),
           .group = record.String("group"),
           .sequence = before ? std::optional(*before + 1) : std::nullopt,
           .bytes = record.Number("bytes")},
          record.Text("state") == "raised" ? CallState::kRaised
          : record.Text("state") != "out"  ? CallState::kInside
          : has_ended                      ? CallState::kEnded
                                           : CallState::kReturned,
          before && after ? std::optional(*after - *before) : std::nullopt,
          record.Number("bytes") > 0 ? fmt::format("{:.0f} bytes", record.Number("bytes")) : "",
          WholeIn(record, "src"),
          WholeIn(record, "dst"),
          std::nullopt,
          record.String("at"),
          source};
}

}  // namespace

std::optional<WatchReader::Limit> WatchReader::LimitPassedBy(const Record& record) const {
  if (record.type == "rank") {
    if (record.Whole("rank") >= kMostRanks || record.Whole("size") > kMostRanks) return Limit{kMostRanks, "ranks"};
    if (next_->ranks.size() == kMostRanksOfOneHost) return Limit{kMostRanksOfOneHost, "ranks on one host"};
  } else if (!next_->ranks.empty()) {
    const RankState& rank = next_->ranks.back();
    if (record.type == "call" && rank.calls.size() == kMostOfOneRank) return Limit{kMostOfOneRank, "calls of one rank"};
    if (record.type == "frame" && rank.stack.size() == kMostOfOneRank)
      return Limit{kMostOfOneRank, "frames of one rank"};
  }
  return std::nullopt;
}

std::optional<WatchReader::Limit> WatchReader::Add(const Record& record, const Source& source) {
  if (const std::optional<Limit> limit = next_ ? LimitPassedBy(record) : std::nullopt) {
    next_.reset();
    return limit;
  }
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
  } else if (next_ && record.type == "rank") {
    next_->ranks.emplace_back(ToRank(record, source)).host = host_;
  } else if (next_ && !next_->ranks.empty()) {
    AddToRank(record, source, next_->ranks.back());
  }
  return std::nullopt;
}

void WatchReader::AddToRank(const Record& record, const Source& source, RankState& rank) {
  if (record.type == "call") {
    // The file lists the calls group by group.
    if (rank.calls.empty()) orders_.clear();
    const auto place =
        orders_.insert(std::ranges::upper_bound(orders_, record.Number("order")), record.Number("order"));
    const auto call = rank.calls.insert(rank.calls.begin() + (place - orders_.begin()), ToCall(record, source, rank));
    GroupState& group = rank.groups[call->group];
    if (group.members.empty()) group.members = ParseMembers(record.Text("members"));
    if (std::none_of(call + 1, rank.calls.end(), [&](const Call& later) { return later.group == call->group; }))
      group.called = call->Blocks() ? std::nullopt : WholeIn(record, "after");
  } else if (record.type == "frame") {
    rank.stack.push_back(record.String("at"));
    rank.stack_sources.push_back(source);
  }
}

}  // namespace paceline
