#include "analysis/network.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "simulator/exchange_cost.h"

namespace paceline {
namespace {

bool Uses(const RunAnalysis& run, std::string_view interface) {
  return std::ranges::any_of(run.facts.Of<Interface>(),
                             [&](const auto& used) { return used.value.name == interface; }) ||
         run.facts.Value("NCCL_SOCKET_IFNAME") == interface || run.facts.Value("GLOO_SOCKET_IFNAME") == interface;
}

std::optional<LinkRate> CardRate(const Study& study, const RunAnalysis& run) {
  const Fact<Interface>* card = nullptr;
  for (const Fact<Interface>& listed : study.machine.Of<Interface>()) {
    if (!(listed.value.bits_per_second > 0) || IsVirtualInterface(listed.value.name)) continue;
    // Of the cards in use, the slowest sets the pace. If none is known to be in use, the fastest is the safe guess.
    const auto order = [&](const Interface& interface) {
      const bool used = Uses(run, interface.name);
      return std::pair(used, *interface.bits_per_second * (used ? -1 : 1));
    };
    if (card == nullptr || order(listed.value) > order(card->value)) card = &listed;
  }
  if (card == nullptr) return std::nullopt;
  return LinkRate{EthernetGoodput(*card->value.bits_per_second), false, card->source};
}

}  // namespace

std::string SuggestInterface(const Study& study, const RunAnalysis& run) {
  for (const Facts* facts : {&run.facts, &study.machine}) {
    for (const Fact<Interface>& fact : facts->Of<Interface>()) {
      const Interface& interface = fact.value;
      const bool is_routable =
          Contains(interface.address, ".") && !IsLoopback(interface.address) && !IsPrivateToHost(interface.address);
      if (is_routable && !interface.is_down && !IsVirtualInterface(interface.name)) return ShellQuote(interface.name);
    }
  }
  return "INTERFACE";
}

std::optional<LinkRate> RateBetweenHosts(const Study& study, const RunAnalysis& run) {
  const bool uses_rdma = run.FindTransport(TransportKind::kRdma, true) != nullptr ||
                         run.FindTransport(TransportKind::kRdma, false) != nullptr;
  const Fact<Link>* best = nullptr;
  const auto order = [](const Fact<Link>& link) {
    return std::tuple(link.basis, link.value.from_collective,
                      link.basis == Basis::kStated ? 0 : -*link.value.bits_per_second);
  };
  for (const Fact<Link>& link : study.machine.Of<Link>()) {
    if (!link.value.bits_per_second || link.value.inside_host) continue;
    if (uses_rdma && !link.value.from_collective && link.basis != Basis::kFlag) continue;
    if (best == nullptr || order(link) > order(*best)) best = &link;
  }
  if (best != nullptr) return LinkRate{*best->value.bits_per_second, best->basis >= Basis::kMeasured, best->source};
  return uses_rdma ? std::nullopt : CardRate(study, run);
}

std::optional<LinkRate> RateBeyondSockets(const Study& study, const RunAnalysis& run, double bits_per_second) {
  constexpr double kOneSocketBitsPerSecond = 12e9;  // It fills a card of 10 Gbit/s.
  const auto has = [&](TransportKind kind) {
    return run.FindTransport(kind, true) != nullptr || run.FindTransport(kind, false) != nullptr;
  };
  if (UsesNoNccl(run) || has(TransportKind::kRdma) ||
      (!has(TransportKind::kSocket) && !study.machine.Of<RdmaDevice>().empty()))
    return std::nullopt;
  std::optional<LinkRate> capacity = CardRate(study, run);
  for (const Fact<Link>& link : study.machine.Of<Link>()) {
    if (!link.value.inside_host && !link.value.from_collective &&
        link.value.bits_per_second > (capacity ? capacity->bits_per_second : 0))
      capacity = LinkRate{*link.value.bits_per_second, link.basis >= Basis::kMeasured, link.source};
  }
  // Far below what one socket gives, something else is in the way.
  const bool is_held_by_socket = capacity && bits_per_second > kOneSocketBitsPerSecond / 4 &&
                                 capacity->bits_per_second > std::max(2 * bits_per_second, kOneSocketBitsPerSecond);
  return is_held_by_socket ? capacity : std::nullopt;
}

bool UsesNoNccl(const RunAnalysis& run) {
  if (run.facts.Has(EventKind::kNcclActive) || run.facts.Has(EventKind::kNcclError)) return false;
  if (const std::string_view backend = run.facts.Value(kBackend); !backend.empty()) return !Contains(backend, "nccl");
  // Jobs on GPUs often have a gloo group beside NCCL's.
  const auto is_of_gloo = [](const Fact<Event>& event) {
    return IsFailure(event.value.kind) && ContainsAny(event.source.text, {"gloo/", "Gloo ", "gloo::"});
  };
  return run.facts.Has(EventKind::kUsesCpu) ||
         (!run.UsesGpus() && std::ranges::any_of(run.facts.Of<Event>(), is_of_gloo));
}

}  // namespace paceline
