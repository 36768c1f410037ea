#include "ingest/fact_identity.h"

#include <functional>

namespace paceline {
namespace {

template <typename... T>
size_t Hash(const T&... parts) {
  size_t hash = 0;
  ((hash = (hash ^ std::hash<T>()(parts)) * 0x9E3779B97F4A7C15 + (hash >> 29) + 1), ...);
  return hash;
}

size_t HashOf(const Quantity& v) { return Hash(v.measure, v.value); }
size_t HashOf(const Setting& v) { return Hash(v.key, v.value); }
size_t HashOf(const Event& v) { return Hash(v.kind, v.subject, v.detail, v.number, v.expected, v.hint); }
size_t HashOf(const Member& v) { return Hash(v.group_size, v.local_rank, v.device); }
size_t HashOf(const Interface& v) { return Hash(v.role, v.name, v.address, v.bits_per_second); }
size_t HashOf(const Transport& v) { return Hash(v.kind, v.carries_data); }
size_t HashOf(const RdmaDevice& v) { return Hash(v.name, v.active); }
size_t HashOf(const HostAlias& v) { return Hash(v.name, v.address); }
size_t HashOf(const Link& v) { return Hash(v.from, v.to, v.bits_per_second, v.latency_seconds); }
size_t HashOf(const GpuState& v) {
  return Hash(v.index, v.utilization_percent, v.celsius, v.clock_mhz, v.pcie_width, v.slowed);
}
size_t HashOf(const SharedProbe& v) { return Hash(v); }
size_t HashOf(const SharedWatch& v) { return Hash(v); }
size_t HashOf(const GpuPath& v) { return Hash(v.from, v.to, v.kind); }
size_t HashOf(const GpuProcess& v) { return Hash(v.gpu, v.pid); }
size_t HashOf(const Call& v) { return Hash(v.group, v.state, v.sequence, v.operation); }

}  // namespace

size_t IdentityOf(const FactValue& value, const Scope& scope, Basis basis) {
  const auto hash = []<typename T>(const T& fact) -> size_t {
    if constexpr (requires { HashOf(fact); }) {
      return HashOf(fact);
    } else {
      return 0;
    }
  };
  return Hash(value.index(), std::visit(hash, value), scope.host, scope.pid, scope.rank, scope.task, basis);
}

bool IsAboutMachine(const FactValue& value) {
  if (const auto* quantity = std::get_if<Quantity>(&value)) return quantity->measure >= Measure::kCpus;
  if (const auto* interface = std::get_if<Interface>(&value)) return interface->role == InterfaceRole::kListed;
  if (const auto* event = std::get_if<Event>(&value)) {
    return (event->kind >= EventKind::kAcsEnabled && !IsFailure(event->kind)) || event->kind == EventKind::kXid;
  }
  return std::holds_alternative<RdmaDevice>(value) || std::holds_alternative<HostAlias>(value) ||
         std::holds_alternative<Link>(value) || std::holds_alternative<GpuState>(value) ||
         std::holds_alternative<GpuPath>(value) || std::holds_alternative<GpuProcess>(value) ||
         std::holds_alternative<SharedProbe>(value);
}

}  // namespace paceline
