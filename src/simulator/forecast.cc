#include "simulator/forecast.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <tuple>

#include "base/statistics.h"
#include "base/units.h"
#include "simulator/exchange_cost.h"
#include "simulator/exchange_method.h"
#include "simulator/split_cost.h"

namespace paceline {
namespace {

constexpr double kLargestTrustedError = 0.1;
constexpr double kHopSeconds = 50e-6;
// Bus bandwidths that a backend reaches at best, whatever the link.
constexpr double kGlooBytesPerSecond = 2e9;   // One TCP stream for each peer, through host memory.
constexpr double kNcclBytesPerSecond = 10e9;  // Over PCIe; NVLink is faster still.
constexpr double kSlowestLink = 1e6;
constexpr double kFastestLink = 1e12;

using Predictor = std::function<Prediction(const Plan&)>;

double LeastSecondsPerByte(const Plan& plan) {
  return 1 / (plan.backend == "gloo" ? kGlooBytesPerSecond : kNcclBytesPerSecond);
}

class Forecaster {
 public:
  Forecaster(const KnownRun& known, const std::optional<Calibration>& calibration)
      : known_(known), calibration_(calibration) {}

  Prediction Predict(const Plan& plan) const {
    const int ranks = plan.hosts * plan.ranks_per_host;
    Prediction prediction{plan.hosts,   plan.ranks_per_host, plan.bits_per_second,
                          plan.backend, plan.compression,    plan.fixes};
    Cluster cluster = ClusterOf(plan);
    if (plan.fixes) {
      const JobShape shape{plan.hosts, ranks, known_.value_bytes,
                           SmallShare(known_.workload.layout, known_.value_bytes)};
      std::tie(prediction.method, cluster) = UnderFix(plan.compression, known_.workload, cluster, shape);
    }
    if (known_.uses_tree && plan.backend != "gloo" && plan.hosts > 1 && prediction.method == Method::kStock)
      cluster.wire_share = TreeBytes(1, plan.hosts) / RingBytes(1, ranks);
    prediction.step_seconds = MeanStepSeconds(known_.workload, cluster);
    prediction.speedup = ranks / *prediction.step_seconds / (known_.ranks / known_.workload.MeanMeasuredSeconds());
    prediction.efficiency = *prediction.speedup * known_.ranks / ranks;
    if (known_.extremes.size() == 2) {
      prediction.shortest_seconds = MeanStepSeconds(known_.extremes[0], cluster);
      prediction.longest_seconds = MeanStepSeconds(known_.extremes[1], cluster);
    }
    return prediction;
  }

 private:
  Cluster ClusterOf(const Plan& plan) const {
    const int ranks = plan.hosts * plan.ranks_per_host;
    double seconds_per_ring_byte = LeastSecondsPerByte(plan);
    // Several ranks recorded on one host have measured the path inside it.
    if (calibration_ && known_.hosts == 1 && known_.ranks > 1 && plan.ranks_per_host > 1) {
      seconds_per_ring_byte = calibration_->cluster.seconds_per_byte / RingBytes(1, known_.ranks);
    }
    const double inside = RingBytes(1, plan.ranks_per_host) * seconds_per_ring_byte;
    if (plan.hosts > 1)
      seconds_per_ring_byte =
          std::max(seconds_per_ring_byte, TransferSeconds(1, EthernetGoodput(plan.bits_per_second)));
    return {.ranks = ranks,
            .seconds_per_byte = RingBytes(1, ranks) * seconds_per_ring_byte,
            .latency_seconds = plan.hosts > 1 ? 2 * (ranks - 1) * kHopSeconds : 0,
            .bucket_bytes = known_.bucket_bytes,
            .inside_seconds_per_byte = inside};
  }

  const KnownRun& known_;
  const std::optional<Calibration>& calibration_;
};

// The outermost axis takes the ranks that are added, if it is one of data. Empty if the ranks do not fit the axes.
std::optional<std::vector<GroupTraffic>> GroupsAmong(const KnownSplitRun& known, int ranks) {
  std::vector<GroupTraffic> groups = known.groups;
  for (GroupTraffic& traffic : groups) {
    RankSet& group = traffic.group;
    const bool grows = group.stride * group.count == known.ranks && traffic.purpose != Purpose::kActivations;
    if (ranks % std::max(1, grows ? group.stride : group.stride * group.count) != 0) return std::nullopt;
    if (grows) group.count = ranks / group.stride;
  }
  const bool has_data_axis = std::ranges::find(groups, Purpose::kGradients, &GroupTraffic::purpose) != groups.end();
  return has_data_axis || ranks == known.ranks ? std::optional(groups) : std::nullopt;
}

double StockTransferSeconds(const KnownSplitRun& known, const std::vector<GroupTraffic>& groups, const Plan& plan) {
  const bool is_gloo = plan.backend == "gloo";
  double transfer = 0;
  for (const GroupTraffic& traffic : groups) {
    const double share = RingShare(traffic.operation, traffic.group.count, is_gloo);
    const double link_bytes = plan.hosts > 1 ? LinkBytes(traffic, plan.ranks_per_host, is_gloo) : 0;
    const double hops = link_bytes > 0 ? traffic.calls * share * traffic.group.count : 0;
    // A step of one host already holds the time inside it.
    const double inside = known.hosts > 1 ? share * traffic.bytes * LeastSecondsPerByte(plan) : 0;
    const double link = link_bytes > 0 ? TransferSeconds(link_bytes, EthernetGoodput(plan.bits_per_second)) : 0;
    transfer += std::max(inside, link) + hops * kHopSeconds;
  }
  return known.hosts == 1 ? std::max(transfer, known.transfer_seconds) : transfer;
}

// The two levels of a collective follow each other, so their times add up.
double FixedTransferSeconds(const KnownSplitRun& known, const Plan& plan, const ShardPlan& shards) {
  double inside_bytes = 0;
  double known_bytes = 0;
  double calls = 0;
  for (const GroupTraffic& traffic : known.groups) {
    inside_bytes += RingBytes(traffic.bytes / 2, plan.ranks_per_host);
    known_bytes += RingShare(traffic.operation, traffic.group.count, plan.backend == "gloo") * traffic.bytes;
    calls += traffic.calls;
  }
  // A run on one host has measured the path inside it.
  const double measured = known.hosts == 1 && known_bytes > 0 ? known.transfer_seconds / known_bytes : 0;
  return inside_bytes * std::max(measured, LeastSecondsPerByte(plan)) + 2 * calls * kHopSeconds +
         TransferSeconds(LinkBytes(shards, *known.model, plan.hosts), EthernetGoodput(plan.bits_per_second));
}

Prediction PredictSplit(const KnownSplitRun& known, const Plan& plan) {
  const int ranks = plan.hosts * plan.ranks_per_host;
  Prediction prediction{plan.hosts,   plan.ranks_per_host, plan.bits_per_second,
                        plan.backend, plan.compression,    plan.fixes};
  const std::optional<std::vector<GroupTraffic>> groups = GroupsAmong(known, ranks);
  if (!groups || (plan.fixes && !known.model)) return prediction;
  const ShardPlan shards = plan.fixes && plan.hosts > 1
                               ? PlanShards({plan.compression, plan.ranks_per_host, known.may_overlap ? 0 : 1,
                                             EthernetGoodput(plan.bits_per_second) / 8})
                               : ShardPlan();
  prediction.method = shards.gradients;
  const double transfer = shards.gradients == Method::kStock ? StockTransferSeconds(known, *groups, plan)
                                                             : FixedTransferSeconds(known, plan, shards);
  const double work = known.step_seconds - known.transfer_seconds;
  prediction.step_seconds = work + transfer;
  if (known.may_overlap) {
    prediction.longest_seconds = prediction.step_seconds;
    prediction.shortest_seconds = std::max({work, transfer, known.hosts == 1 ? known.step_seconds : 0});
    prediction.step_seconds = std::midpoint(*prediction.shortest_seconds, *prediction.longest_seconds);
  }
  prediction.efficiency = known.step_seconds / *prediction.step_seconds;
  prediction.speedup = *prediction.efficiency * ranks / known.ranks;
  return prediction;
}

// The rate from which the plan's last host adds throughput. Empty if it does at any rate, or at none.
std::optional<double> BreakEven(const Predictor& predict, Plan plan) {
  constexpr int kBisections = 30;
  const auto pays = [&](double bits_per_second) {
    plan.bits_per_second = bits_per_second;
    Plan fewer = plan;
    --fewer.hosts;
    return predict(plan).speedup > predict(fewer).speedup;
  };
  double low = kSlowestLink;
  double high = kFastestLink;
  if (pays(low) || !pays(high)) return std::nullopt;
  for (int i = 0; i < kBisections; ++i) {
    const double middle = std::sqrt(low * high);
    (pays(middle) ? high : low) = middle;
  }
  return high;
}

std::vector<Plan> AlternativesTo(const Plan& plan, bool offers_fix) {
  std::vector<Plan> plans;
  const auto add = [&](int hosts, double rate, Compression compression, bool fixes) {
    plans.push_back({hosts, plan.ranks_per_host, rate, plan.backend, compression, fixes});
  };
  for (const int hosts : {1, 2, 4, 2 * plan.hosts}) {
    const bool is_listed = std::ranges::find(plans, hosts, &Plan::hosts) != plans.end();
    if (hosts != plan.hosts && !is_listed) add(hosts, plan.bits_per_second, plan.compression, plan.fixes);
  }
  const int several = std::max(2, plan.hosts);
  for (const double rate : {1e9, 2.5e9, 10e9, 25e9, 100e9}) {
    if (!Near(rate, plan.bits_per_second, 0.01)) add(several, rate, plan.compression, plan.fixes);
  }
  const bool compresses = plan.compression != Compression::kNone;
  if (plan.fixes) add(several, plan.bits_per_second, Compression::kNone, false);
  if (offers_fix && (compresses || !plan.fixes)) add(several, plan.bits_per_second, Compression::kNone, true);
  if (!compresses) add(several, plan.bits_per_second, Compression::kAuto, true);
  return plans;
}

Forecast Survey(const Predictor& predict, const Plan& plan, bool offers_fix) {
  Forecast forecast{.predictions = {predict(plan)}};
  for (const Plan& alternative : AlternativesTo(plan, offers_fix)) {
    if (Prediction prediction = predict(alternative); prediction.step_seconds)
      forecast.predictions.push_back(std::move(prediction));
  }
  Plan several = plan;
  forecast.break_even_hosts = several.hosts = std::max(2, plan.hosts);
  forecast.break_even_bits_per_second = BreakEven(predict, several);
  return forecast;
}

}  // namespace

Forecast Withhold(const Plan& plan, std::string reason) {
  return {.predictions = {{plan.hosts, plan.ranks_per_host, plan.bits_per_second, plan.backend, plan.compression,
                           plan.fixes}},
          .withheld = std::move(reason)};
}

Forecast MakeForecast(const KnownRun& known, const Plan& plan) {
  const bool is_recorded = known.extremes.empty();
  const std::optional<Calibration> calibration =
      is_recorded ? Calibrate(known.workload, known.bucket_bytes, known.wire_share) : std::nullopt;
  if (is_recorded && !calibration)
    return Withhold(plan, "The recording has too few steps with their gradients timed. Record 20 or more.");
  Forecast forecast;
  if (calibration && calibration->error > kLargestTrustedError) {
    forecast = Withhold(
        plan, fmt::format(
                  "Replaying the recording misses its steps by {}, so something that the model lacks sets their time.",
                  FormatPercent(calibration->error)));
  } else {
    const Forecaster forecaster(known, calibration);
    forecast = Survey([&](const Plan& each) { return forecaster.Predict(each); }, plan, false);
  }
  forecast.known_ranks = known.ranks;
  forecast.known_step_seconds = known.workload.MeanMeasuredSeconds();
  forecast.gradient_bytes = known.workload.GradientBytes();
  if (calibration) forecast.replay_error = calibration->error;
  return forecast;
}

Forecast MakeForecast(const KnownSplitRun& known, const Plan& plan) {
  if (plan.fixes && !known.model) {
    return Withhold(plan, fmt::format("The job uses {}, and --fix and --compress cover only a model of known size that "
                                      "is sharded over all ranks.",
                                      known.name));
  }
  if (!GroupsAmong(known, plan.hosts * plan.ranks_per_host)) {
    return Withhold(plan,
                    fmt::format("The job uses {} on {} ranks, and {} would need another layout. Give --gpus-per-host.",
                                known.name, known.ranks, plan.hosts * plan.ranks_per_host));
  }
  Forecast forecast = Survey([&](const Plan& each) { return PredictSplit(known, each); }, plan, true);
  forecast.split = known.name;
  forecast.known_ranks = known.ranks;
  forecast.known_step_seconds = known.step_seconds;
  return forecast;
}

}  // namespace paceline
