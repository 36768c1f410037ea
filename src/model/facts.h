#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "model/fact.h"
#include "model/flight_record.h"
#include "model/trace.h"

namespace paceline {

// Facts by type, each in the order read. Conflicts between them are resolved here and nowhere else: the most trusted
// basis wins, and then the first, since trainers print their training settings before those for validation.
class Facts {
 public:
  Facts();
  Facts(const Facts&);
  Facts(Facts&&) noexcept;
  Facts& operator=(const Facts&);
  Facts& operator=(Facts&&) noexcept;
  ~Facts();

  template <typename T>
  const std::vector<Fact<T>>& Of() const {
    return std::get<std::vector<Fact<T>>>(lists_);
  }
  template <typename T>
  std::vector<Fact<T>>& Of() {
    return std::get<std::vector<Fact<T>>>(lists_);
  }

  void Append(const Facts& other);
  bool empty() const;
  // For filling in what is learnt about a process later.
  std::vector<Scope*> Scopes();
  std::vector<const Scope*> Scopes() const;

  const Fact<Quantity>* Find(Measure measure) const;
  const Fact<Quantity>* Find(Measure measure, Basis basis) const;
  std::optional<double> Value(Measure measure) const;

  const Fact<Setting>* Find(std::string_view key) const;
  // Empty when it is not set.
  std::string_view Value(std::string_view key) const;
  // The setting, if it is there and switched on.
  const Fact<Setting>* FindOn(std::string_view key) const;

  const Fact<Event>* Find(EventKind kind) const;
  bool Has(EventKind kind) const { return Find(kind) != nullptr; }
  std::vector<const Fact<Event>*> All(std::initializer_list<EventKind> kinds) const;

 private:
  template <typename... T>
  using Lists = std::tuple<std::vector<Fact<T>>...>;

  Lists<Quantity, Setting, Event, Launch, Member, Interface, Transport, RdmaDevice, HostAlias, Link, GpuState, GpuPath,
        GpuProcess, Call, Profile, Recording, SharedTrace, SharedFlightRecord, SharedProbe, SharedWatch>
      lists_;
};

}  // namespace paceline
