#include "simulator/forecast.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/statistics.h"
#include "base/units.h"
#include "simulator/exchange_cost.h"
#include "simulator/exchange_method.h"

namespace paceline {
namespace {

constexpr double kLargestTrustedError = 0.1;
constexpr double kHopSeconds = 50e-6;
// Bus bandwidths that a backend reaches at best, whatever the link.
constexpr double kGlooBytesPerSecond = 2e9;   // One TCP stream for each peer, through host memory.
constexpr double kNcclBytesPerSecond = 10e9;  // Over PCIe; NVLink is faster still.
constexpr double kSlowestLink = 1e6;
constexpr double kFastestLink = 1e12;

class Forecaster {
 public:
  Forecaster(const KnownRun& known, const std::optional<Calibration>& calibration)
      : known_(known), calibration_(calibration) {}

  Prediction Predict(const Plan& plan) const {
    const int ranks = plan.hosts * plan.ranks_per_host;
    Prediction prediction{plan.hosts, plan.ranks_per_host, plan.bits_per_second, plan.backend, plan.compression};
    Cluster cluster = ClusterOf(plan);
    if (plan.compression != Compression::kNone) {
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

  // The rate from which the plan's last host adds throughput. Empty if it does at any rate, or at none.
  std::optional<double> BreakEven(Plan plan) const {
    constexpr int kBisections = 30;
    const auto pays = [&](double bits_per_second) {
      plan.bits_per_second = bits_per_second;
      Plan fewer = plan;
      --fewer.hosts;
      return Predict(plan).speedup > Predict(fewer).speedup;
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

 private:
  Cluster ClusterOf(const Plan& plan) const {
    const int ranks = plan.hosts * plan.ranks_per_host;
    double seconds_per_ring_byte = 1 / (plan.backend == "gloo" ? kGlooBytesPerSecond : kNcclBytesPerSecond);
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

std::vector<Plan> AlternativesTo(const Plan& plan) {
  std::vector<Plan> plans;
  for (const int hosts : {1, 2, 4, 2 * plan.hosts}) {
    const bool is_listed = std::ranges::find(plans, hosts, &Plan::hosts) != plans.end();
    if (hosts != plan.hosts && !is_listed)
      plans.push_back({hosts, plan.ranks_per_host, plan.bits_per_second, plan.backend, plan.compression});
  }
  for (const double rate : {1e9, 2.5e9, 10e9, 25e9, 100e9}) {
    if (!Near(rate, plan.bits_per_second, 0.01))
      plans.push_back({std::max(2, plan.hosts), plan.ranks_per_host, rate, plan.backend, plan.compression});
  }
  const Compression other = plan.compression == Compression::kNone ? Compression::kAuto : Compression::kNone;
  plans.push_back({std::max(2, plan.hosts), plan.ranks_per_host, plan.bits_per_second, plan.backend, other});
  return plans;
}

}  // namespace

Forecast Withhold(const Plan& plan, std::string reason) {
  return {.predictions = {{plan.hosts, plan.ranks_per_host, plan.bits_per_second, plan.backend, plan.compression}},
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
    forecast.predictions.push_back(forecaster.Predict(plan));
    for (const Plan& alternative : AlternativesTo(plan))
      forecast.predictions.push_back(forecaster.Predict(alternative));
    Plan several = plan;
    forecast.break_even_hosts = several.hosts = std::max(2, plan.hosts);
    forecast.break_even_bits_per_second = forecaster.BreakEven(several);
  }
  forecast.known_ranks = known.ranks;
  forecast.known_step_seconds = known.workload.MeanMeasuredSeconds();
  forecast.gradient_bytes = known.workload.GradientBytes();
  if (calibration) forecast.replay_error = calibration->error;
  return forecast;
}

}  // namespace paceline
