#include <algorithm>

#include "base/statistics.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "slow-device",
    .kind = FindingKind::kSlows,
    .title = "One device computes more slowly than the others",
    .detects = "In a probe, the same matrix product runs much more slowly on one GPU, or on one host's CPU.",
    .why = "Every step ends when the slowest rank has ended, so the whole job goes at that device's pace.",
    .fix = "Check its cooling and power limit. If it is a weaker model, leave it out or give its rank smaller batches.",
    .not_when = "Cards of one model differ by a tenth, which is usual.",
};

constexpr double kSlowGpuShare = 0.8;
constexpr double kSlowCpuShare = 0.4;  // Whatever else runs on a host takes its CPUs.

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  std::vector<std::pair<const Product*, const ProbedHost*>> products;
  const bool on_gpus = std::ranges::any_of(probe.hosts, [](const ProbedHost& host) { return host.devices > 0; });
  for (const ProbedHost& host : probe.hosts) {
    for (const Product& product : host.products) {
      if ((product.device != "CPU") == on_gpus) products.emplace_back(&product, &host);
    }
  }
  if (products.size() < 2) return;
  std::ranges::stable_sort(products, {}, [](const auto& entry) { return entry.first->gigaflops; });
  const auto [slowest, host] = products[0];
  const Product& usual = *products[products.size() / 2].first;
  const double share = slowest->gigaflops / usual.gigaflops;
  if (!(share < (on_gpus ? kSlowGpuShare : kSlowCpuShare))) return;
  const bool is_alike = slowest->model == usual.model;
  out.Add(nullptr, on_gpus,
          fmt::format("{} of {} is slower than the others.", on_gpus ? slowest->device : "The CPU", host->name))
      .Because(fmt::format("It does the same matrix product at {} of their speed: {} against {} GFLOP/s{}.",
                           FormatPercent(share), FormatNumber(slowest->gigaflops), FormatNumber(usual.gigaflops),
                           is_alike ? "" : fmt::format(". It is a {}, beside a {}", slowest->model, usual.model)))
      .Cite(slowest->source)
      .Cite(usual.source)
      .Fix(!on_gpus ? "See what else runs on that host:"
           : is_alike
               ? "Check its cooling and its power limit:"
               : "Leave it out with CUDA_VISIBLE_DEVICES, or give its rank smaller batches. These are the cards:",
           {!on_gpus   ? "top"
            : is_alike ? "nvidia-smi -q -d TEMPERATURE,POWER,PERFORMANCE"
                       : "nvidia-smi -L"});
}

}  // namespace

Check SlowDeviceCheck() { return {.explanation = kExplanation, .check_probe = CheckProbe}; }

}  // namespace paceline
