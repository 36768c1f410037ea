#include "simulator/step_timeline.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "simulator/buckets.h"

namespace paceline {
namespace {

const StepRecord* FindStep(const Recording& recording, double index) {
  const auto step = std::ranges::lower_bound(recording.steps, index, {}, &StepRecord::index);
  return step == recording.steps.end() || step->index != index ? nullptr : &*step;
}

std::vector<TimelineSpan> SpansOf(const StepRecord& step) {
  const double measured = step.data + step.forward + step.backward + step.exposed;
  const double rest = std::max(0.0, step.wall - measured - step.collectives - step.optimizer);
  // What the phases leave of the time before the end of backward was spent among them.
  const double gap = std::max(0.0, step.backward_end - measured);
  const double early_collectives = std::min(gap, step.collectives);
  const double early_rest = std::min(gap - early_collectives, rest);
  std::vector<TimelineSpan> spans;
  double now = 0;
  for (const auto& [activity, seconds] : {std::pair{Activity::kRest, early_rest},
                                          {Activity::kData, step.data},
                                          {Activity::kCommunication, early_collectives},
                                          {Activity::kForward, step.forward},
                                          {Activity::kBackward, step.backward},
                                          {Activity::kCommunication, step.exposed},
                                          {Activity::kRest, rest - early_rest},
                                          {Activity::kCommunication, step.collectives - early_collectives},
                                          {Activity::kOptimizer, step.optimizer}}) {
    if (seconds > 0) spans.push_back({activity, now, seconds});
    now += seconds;
  }
  return spans;
}

// The queue on the link, at the one rate at which it ends when the exchange did.
std::vector<TimelineSpan> QueueBuckets(std::vector<TimelineSpan> buckets, double end) {
  double seconds_per_byte = HUGE_VAL;
  double bytes_left = 0;
  for (auto bucket = buckets.rbegin(); bucket != buckets.rend(); ++bucket)
    seconds_per_byte = std::min(seconds_per_byte, (end - bucket->start) / (bytes_left += bucket->bytes));
  if (!(seconds_per_byte > 0 && std::isfinite(seconds_per_byte))) return {};
  double link_free = 0;
  for (TimelineSpan& bucket : buckets) {
    bucket.start = std::max(bucket.start, link_free);
    link_free = bucket.start + (bucket.seconds = bucket.bytes * seconds_per_byte);
  }
  return buckets;
}

void Shift(std::vector<TimelineSpan>& spans, double seconds) {
  for (TimelineSpan& span : spans) span.start += seconds;
}

void Shift(Lane& lane, double seconds) {
  Shift(lane.spans, seconds);
  Shift(lane.buckets, seconds);
}

double EndOf(const Lane& lane) { return lane.spans.back().start + lane.spans.back().seconds; }

class StepLayout {
 public:
  StepLayout(const RecordedRanks& ranks, double bucket_bytes) : ranks_(ranks) {
    // --fix chooses buckets of its own, which the recording does not give.
    if (!ranks[0]->value.fix && !ranks[0]->value.layout.marked.empty())
      buckets_ = MakeBuckets(ranks[0]->value.layout, bucket_bytes);
  }

  StepTimeline Of(double index) const {
    StepTimeline timeline{index};
    double exchange_end = 0;
    for (const Fact<Recording>* rank : ranks_) {
      const StepRecord* step = FindStep(rank->value, index);
      if (step != nullptr && step->exchanges > 0) exchange_end = std::max(exchange_end, step->backward_end);
    }
    std::vector<TimelineSpan> last_ready(buckets_.size());
    int ranks_with_buckets = 0;
    for (const Fact<Recording>* rank : ranks_) {
      const StepRecord* step = FindStep(rank->value, index);
      Lane lane{rank->scope.rank, rank->scope.host, step == nullptr ? std::vector<TimelineSpan>() : SpansOf(*step)};
      if (lane.spans.empty()) continue;
      if (step->exchanges > 0 && step->ready.size() == ranks_[0]->value.layout.marked.size()) {
        for (const Bucket& bucket : buckets_)
          lane.buckets.push_back({.start = ReadyTime(step->ready, bucket), .bytes = bucket.bytes});
      }
      if (step->exchanges > 0) Shift(lane, exchange_end - step->backward_end);
      for (size_t i = 0; i < lane.buckets.size(); ++i) {
        if (lane.buckets[i].start >= last_ready[i].start) last_ready[i] = lane.buckets[i];
      }
      ranks_with_buckets += lane.buckets.empty() ? 0 : 1;
      timeline.seconds = std::max(timeline.seconds, EndOf(lane));
      timeline.lanes.push_back(std::move(lane));
    }
    if (ranks_with_buckets > 1 && ranks_with_buckets == ranks_[0]->value.group_size)
      timeline.transfers = QueueBuckets(std::move(last_ready), exchange_end);
    return timeline;
  }

 private:
  const RecordedRanks& ranks_;
  std::vector<Bucket> buckets_;
};

}  // namespace

std::optional<StepTimeline> TypicalStep(const RecordedRanks& ranks, double bucket_bytes) {
  if (ranks.empty() || ranks[0]->value.steps.empty()) return std::nullopt;
  std::vector<StepRecord> steps = ranks[0]->value.steps;
  std::ranges::stable_sort(steps, {}, &StepRecord::wall);
  const StepTimeline timeline = StepLayout(ranks, bucket_bytes).Of(steps[steps.size() / 2].index);
  return timeline.seconds > 0 ? std::optional(timeline) : std::nullopt;
}

void ForEachStep(const RecordedRanks& ranks, double bucket_bytes,
                 const std::function<void(const StepTimeline&)>& visit) {
  std::set<double> indices;
  for (const Fact<Recording>* rank : ranks) {
    for (const StepRecord& step : rank->value.steps) indices.insert(step.index);
  }
  if (indices.empty()) return;
  const StepLayout layout(ranks, bucket_bytes);
  const StepRecord& total = ranks[0]->value.total;
  std::map<int, double> ends;  // By rank.
  double previous = *indices.begin() - 1;
  for (const double index : indices) {
    StepTimeline timeline = layout.Of(index);
    double offset = 0;
    for (const Lane& lane : timeline.lanes) offset = std::max(offset, ends[lane.rank] - lane.spans[0].start);
    const StepRecord* first = FindStep(ranks[0]->value, index);
    offset += (index - previous - 1) * total.wall / std::max(1.0, total.count) + (first == nullptr ? 0 : first->pause);
    previous = index;
    for (Lane& lane : timeline.lanes) {
      Shift(lane, offset);
      ends[lane.rank] = EndOf(lane);
    }
    Shift(timeline.transfers, offset);
    visit(timeline);
  }
}

}  // namespace paceline
