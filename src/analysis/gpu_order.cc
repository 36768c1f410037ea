#include "analysis/gpu_order.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

bool HasMixedCards(const Run& run) {
  const std::vector<Fact<Setting>>& settings = run.facts.Of<Setting>();
  // Two tools may spell one card differently.
  for (const Basis basis : {Basis::kStated, Basis::kMeasured}) {
    std::string_view first;
    for (const Fact<Setting>& fact : settings) {
      if (fact.value.key != kGpuModel || fact.basis != basis) continue;
      if (!first.empty() && fact.value.value != first) return true;
      first = fact.value.value;
    }
  }
  return false;
}

}  // namespace

bool KnowsItsGpus(const Run& run) {
  return !ContainsAny(run.facts.Value("CUDA_VISIBLE_DEVICES"), {"GPU-", "MIG-", "$"}) &&
         (run.facts.Value("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" || !HasMixedCards(run));
}

std::optional<int> DeviceOfGpu(const Run& run, int gpu) {
  if (gpu < 0 || !KnowsItsGpus(run)) return std::nullopt;
  const std::string_view visible = run.facts.Value("CUDA_VISIBLE_DEVICES");
  if (visible.empty()) return gpu;
  const std::vector<std::string_view> names = Split(visible, ",");
  const auto own = std::ranges::find_if(names, [&](std::string_view name) { return ParseInt(name) == gpu; });
  return own == names.end() ? std::nullopt : std::optional(static_cast<int>(own - names.begin()));
}

}  // namespace paceline
