#include "model/facts.h"

#include <algorithm>

#include "base/units.h"

namespace paceline {
namespace {

template <typename T, typename Predicate>
const Fact<T>* MostTrusted(const std::vector<Fact<T>>& facts, Predicate wanted) {
  const Fact<T>* best = nullptr;
  for (const Fact<T>& fact : facts) {
    if (wanted(fact) && (best == nullptr || fact.basis > best->basis)) best = &fact;
  }
  return best;
}

}  // namespace

Facts::Facts() = default;
Facts::Facts(const Facts&) = default;
Facts::Facts(Facts&&) noexcept = default;
Facts& Facts::operator=(const Facts&) = default;
Facts& Facts::operator=(Facts&&) noexcept = default;
Facts::~Facts() = default;

void Facts::Append(const Facts& other) {
  const auto append = [&]<typename T>(std::vector<Fact<T>>& list) {
    for (const Fact<T>& fact : other.Of<T>()) list.push_back(fact);
  };
  std::apply([&](auto&... list) { (append(list), ...); }, lists_);
}

bool Facts::empty() const {
  return std::apply([](const auto&... list) { return (list.empty() && ...); }, lists_);
}

std::vector<Scope*> Facts::Scopes() {
  std::vector<Scope*> scopes;
  const auto collect = [&](auto& list) {
    for (auto& fact : list) scopes.push_back(&fact.scope);
  };
  std::apply([&](auto&... list) { (collect(list), ...); }, lists_);
  return scopes;
}

std::vector<const Scope*> Facts::Scopes() const {
  const std::vector<Scope*> scopes = const_cast<Facts*>(this)->Scopes();
  return {scopes.begin(), scopes.end()};
}

const Fact<Quantity>* Facts::Find(Measure measure) const {
  const Fact<Quantity>* best =
      MostTrusted(Of<Quantity>(), [&](const auto& fact) { return fact.value.measure == measure; });
  // Only trainable parameters have gradients, and a summary prints the total first.
  const Fact<Quantity>* trainable = measure == Measure::kParameters ? Find(Measure::kTrainableParameters) : nullptr;
  return trainable != nullptr && (best == nullptr || trainable->basis >= best->basis) ? trainable : best;
}

const Fact<Quantity>* Facts::Find(Measure measure, Basis basis) const {
  return MostTrusted(Of<Quantity>(),
                     [&](const auto& fact) { return fact.value.measure == measure && fact.basis == basis; });
}

std::optional<double> Facts::Value(Measure measure) const {
  const Fact<Quantity>* fact = Find(measure);
  return fact == nullptr ? std::nullopt : std::optional(fact->value.value);
}

const Fact<Setting>* Facts::Find(std::string_view key) const {
  return MostTrusted(Of<Setting>(), [&](const auto& fact) { return fact.value.key == key; });
}

std::string_view Facts::Value(std::string_view key) const {
  const Fact<Setting>* fact = Find(key);
  return fact == nullptr ? std::string_view() : fact->value.value;
}

const Fact<Setting>* Facts::FindOn(std::string_view key) const {
  const Fact<Setting>* fact = Find(key);
  return fact != nullptr && ParseSwitch(fact->value.value).value_or(false) ? fact : nullptr;
}

const Fact<Event>* Facts::Find(EventKind kind) const {
  return MostTrusted(Of<Event>(), [&](const auto& fact) { return fact.value.kind == kind; });
}

std::vector<const Fact<Event>*> Facts::All(std::initializer_list<EventKind> kinds) const {
  std::vector<const Fact<Event>*> found;
  for (const Fact<Event>& fact : Of<Event>()) {
    if (std::ranges::find(kinds, fact.value.kind) != kinds.end()) found.push_back(&fact);
  }
  return found;
}

}  // namespace paceline
