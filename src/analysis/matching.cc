#include "analysis/matching.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/intervals.h"
#include "base/statistics.h"

namespace paceline {
namespace {

constexpr double kLargeCollectiveBytes = 256 << 10;  // Smaller ones show the latency, not the rate.

// The collectives of one step, group and operation.
struct Sequence {
  std::vector<int64_t> shortest;
  size_t ranks = 0;
  bool counts_agree = true;
};
using SequenceKey = std::tuple<int64_t, std::string_view, std::string_view>;

std::map<SequenceKey, std::vector<const Collective*>> SequencesOf(const Trace& trace) {
  std::map<SequenceKey, std::vector<const Collective*>> sequences;
  for (const Collective& collective : trace.collectives) {
    if (!collective.IsPointToPoint())
      sequences[{collective.step, collective.group, collective.operation}].push_back(&collective);
  }
  return sequences;
}

std::map<SequenceKey, Sequence> MatchSequences(std::span<const Trace* const> traces) {
  std::map<SequenceKey, Sequence> matched;
  for (const Trace* trace : traces) {
    for (const auto& [key, own] : SequencesOf(*trace)) {
      Sequence& sequence = matched[key];
      if (sequence.ranks++ == 0) sequence.shortest.assign(own.size(), std::numeric_limits<int64_t>::max());
      sequence.counts_agree &= own.size() == sequence.shortest.size();
      for (size_t i = 0; sequence.counts_agree && i < own.size(); ++i)
        sequence.shortest[i] = std::min(sequence.shortest[i], own[i]->duration);
    }
  }
  std::erase_if(matched, [](const auto& entry) { return entry.second.ranks < 2 || !entry.second.counts_agree; });
  return matched;
}

// What leaves each rank, as nccl-tests counts it.
double BusBytes(const Collective& collective, int world_size) {
  const double ranks = collective.group_size > 1 ? collective.group_size : std::max(2, world_size);
  if (collective.operation == "all_reduce") return 2 * (ranks - 1) / ranks * collective.bytes;
  if (collective.operation == "broadcast" || collective.operation == "reduce") return collective.bytes;
  // Only kernels give the size of the whole; a call gives this rank's share.
  const bool is_share = collective.operation == "all_gather" && collective.group_size == 0;
  return collective.bytes * (ranks - 1) / (is_share ? 1 : ranks);
}

// One rank in one step.
struct Share {
  const StepTimes* step = nullptr;
  Intervals all;
  Intervals transfer;
  Intervals large_transfer;
  double calls = 0;
  double bytes = 0;
  double large_bus_bytes = 0;
};

struct RankStep {
  const StepTimes* step;
  double waiting;
};

// The steps that every rank has, each with its ranks in order. Also sums the first rank's transfers.
std::vector<std::vector<RankStep>> Compare(std::span<const Trace* const> traces, MatchedRanks& out) {
  const std::map<SequenceKey, Sequence> matched = MatchSequences(traces);
  std::map<int64_t, std::vector<RankStep>> steps;
  std::map<int64_t, Share> first;
  for (const Trace* trace : traces) {
    std::map<int64_t, Share> shares;
    for (const auto& [key, own] : SequencesOf(*trace)) {
      const auto sequence = matched.find(key);
      for (size_t i = 0; sequence != matched.end() && i < own.size(); ++i) {
        Share& share = shares[own[i]->step];
        const int64_t end = own[i]->start + own[i]->duration;
        share.all.Add(own[i]->start, end);
        share.transfer.Add(end - sequence->second.shortest[i], end);
        ++share.calls;
        share.bytes += own[i]->bytes;
        if (own[i]->bytes < kLargeCollectiveBytes) continue;
        share.large_transfer.Add(end - sequence->second.shortest[i], end);
        share.large_bus_bytes += BusBytes(*own[i], trace->world_size);
      }
    }
    for (const StepTimes& step : trace->steps) {
      const auto share = shares.find(step.number);
      if (share == shares.end() || std::exchange(share->second.step, &step) != nullptr) continue;
      steps[step.number].push_back(
          {&step, Seconds(share->second.all.Close().Length() - share->second.transfer.Close().Length())});
    }
    if (trace == traces[0]) first = std::move(shares);
  }

  std::vector<std::vector<RankStep>> common;
  double large_bytes = 0;
  double large_seconds = 0;
  for (auto& [number, ranks] : steps) {
    if (ranks.size() != traces.size()) continue;
    common.push_back(std::move(ranks));
    Share& share = first[number];
    out.calls += share.calls;
    out.bytes += share.bytes;
    out.transfer += Seconds(share.transfer.Length());
    large_bytes += share.large_bus_bytes;
    large_seconds += Seconds(share.large_transfer.Close().Length());
  }
  if (large_seconds > 0) out.bits_per_second = 8 * large_bytes / large_seconds;
  return common;
}

// A rank lags by what the typical other rank waits, with nothing to compute, beyond its own wait.
void MeasureLags(const std::vector<std::vector<RankStep>>& steps, MatchedRanks& out) {
  std::vector<double> durations;
  const auto exposed = [](const RankStep& rank) { return (*rank.step)[Part::kCommunication]; };
  for (std::vector<RankStep> ranks : steps) {
    const std::vector<RankStep> in_order = ranks;
    std::ranges::sort(ranks, {}, &RankStep::waiting);
    const RankStep& typical = ranks[ranks.size() / 2];
    for (size_t i = 0; i < in_order.size(); ++i)
      out.ranks[i].lags.push_back(
          std::min(typical.waiting - in_order[i].waiting, exposed(typical) - exposed(in_order[i])));
    durations.push_back(typical.step->duration);
  }
  out.step_seconds = Median(durations);
}

}  // namespace

std::optional<MatchedRanks> MatchRanks(std::span<const Trace* const> traces) {
  if (traces.size() < 2) return std::nullopt;
  MatchedRanks matched{.ranks = std::vector<MatchedRanks::Rank>(traces.size())};
  const std::vector<std::vector<RankStep>> steps = Compare(traces, matched);
  if (steps.empty()) return std::nullopt;
  matched.steps = static_cast<int>(steps.size());
  for (const std::vector<RankStep>& ranks : steps) {
    double least_exposed = std::numeric_limits<double>::max();
    for (size_t i = 0; i < ranks.size(); ++i) {
      matched.ranks[i].waiting += ranks[i].waiting / matched.steps;
      least_exposed = std::min(least_exposed, (*ranks[i].step)[Part::kCommunication]);
    }
    matched.exposed_transfer += least_exposed;
  }
  matched.exposed_transfer = std::min(matched.exposed_transfer, matched.transfer);
  for (double* sum : {&matched.calls, &matched.bytes, &matched.transfer, &matched.exposed_transfer})
    *sum /= matched.steps;
  MeasureLags(steps, matched);
  return matched;
}

}  // namespace paceline
