#include "analysis/compression.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/speed.h"
#include "base/units.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

constexpr double kShareOutsideBackward = 0.4;

Advice Offer(const RunAnalysis& run, const std::string& effect) {
  return {"Or compress the exchange, which is lossy but unbiased" + effect + ":",
          {RunCommandWith(run, "--compress auto")}};
}

}  // namespace

std::optional<Advice> OfferCompression(const RunAnalysis& run, const ReplayedRun& replayed) {
  const std::optional<AppliedFix>& fix = RecordingsOf(run)[0]->value.fix;
  if (fix && fix->asked == "--compress auto" && !fix->reason.empty()) return std::nullopt;
  const auto [method, gain] = replayed.GainOfFix(Compression::kAuto);
  if (gain < kSmallestRealSlowdown || !IsLossy(method)) return std::nullopt;
  return Offer(run, fmt::format(". Replayed {}, the job is {:.1f}x faster", Describe(method), 1 / (1 - gain)));
}

Advice OfferCompression(const RunAnalysis& run, double gradient_bytes, double bits_per_second,
                        std::optional<double> compute_seconds) {
  const JobShape shape = ShapeOf(run);
  const double step = *run.seconds[Phase::kStep];
  const Cluster stock{.ranks = shape.ranks,
                      .seconds_per_byte = TransferSeconds(RingBytes(1, shape.ranks), bits_per_second)};
  const double on_link = gradient_bytes * stock.seconds_per_byte;
  // The most that the step can hold beside the transfer, with all of backward hidden behind it.
  if (!compute_seconds && on_link < step) compute_seconds = std::min(step, (step - on_link) / kShareOutsideBackward);
  if (!compute_seconds) {
    return Offer(run, fmt::format(". At 4 bits it takes {} on the link",
                                  FormatSeconds(on_link * WireShare(Method::k4Bits, shape))));
  }
  const Workload workload = AssumeWorkload(gradient_bytes, *compute_seconds, GradientTiming::kEven);
  const auto [method, fixed] = UnderFix(Compression::kAuto, workload, stock, shape);
  const double best = MeanStepSeconds(workload, fixed);
  // What the link does not explain of the step stays in it.
  const double expected = best + std::max(0.0, step - MeanStepSeconds(workload, stock));
  if (expected > (1 - kSmallestRealSlowdown) * step) return OfferCompression(run);
  return Offer(run, fmt::format(". With gradients sent {}, expect a step of about {}, which is {:.1f}x faster",
                                Describe(method), FormatSeconds(expected), step / expected));
}

Advice OfferCompression(const RunAnalysis& run) {
  return Offer(run, ", and sends as little as a seventh of the bytes");
}

}  // namespace paceline
