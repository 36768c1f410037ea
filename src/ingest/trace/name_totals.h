#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "model/trace.h"

namespace paceline {

// Sums the time and the calls of each name from each line, with their spread from step to step.
class NameTotals {
 public:
  explicit NameTotals(size_t steps) : steps_(steps) {}

  // The views must be interned. Returns a handle for Add.
  uint32_t Find(WorkKind kind, std::string_view name, std::string_view line);
  // Ignores a step of -1.
  void Add(uint32_t handle, int step, int64_t duration, int calls);

  std::vector<NameTotal> Means() const;

 private:
  static constexpr size_t kBins = 16;  // Steps are dealt into these in turn.

  struct Key {
    const char* name;
    const char* line;
    WorkKind kind;

    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const {
      return std::hash<const char*>()(key.name) * 31 + std::hash<const char*>()(key.line);
    }
  };
  struct Sum {
    NameTotal total;
    std::array<int64_t, kBins> bins{};
  };

  size_t steps_;
  std::unordered_map<Key, uint32_t, Hash> handles_;
  std::vector<Sum> sums_;
};

}  // namespace paceline
