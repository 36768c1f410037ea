#pragma once

#include <array>
#include <optional>
#include <string>

namespace paceline {

// Evenly spaced ranks, as all of a mesh's groups are. It is empty if they are not known.
struct RankSet {
  int first = 0;
  int stride = 1;
  int count = 0;

  int operator[](int index) const { return first + index * stride; }
  int Last() const { return (*this)[count - 1]; }
};

// The calls of one operation that one framework makes in one group.
struct CollectiveUse {
  std::string operation;  // `all_gather`; `other` for a barrier, or for objects.
  std::string caller;     // One of the words in docs/formats.md.
  RankSet group;          // For a send or a receive, the peer.
  int value_bytes = 0;    // 0 if unknown.

  bool IsPointToPoint() const { return operation == "send" || operation == "recv"; }
};

enum class Purpose { kWeights, kGradients, kActivations, kStages, kOther };

constexpr const char* NameOf(Purpose purpose) {
  return std::array{"weights", "gradients", "activations", "stages", "other"}[static_cast<size_t>(purpose)];
}

// What one rank does in a step, for one purpose, with one operation and in one kind of group.
struct GroupTraffic {
  Purpose purpose = Purpose::kOther;
  std::string operation;
  RankSet group;
  double bytes = 0;       // Of the whole buffers.
  double calls = 0;       // 0 if unknown.
  double link_bytes = 0;  // That the busiest host sends to others.
  std::optional<double> exposed_seconds;
  double values = 0;  // In those bytes; 0 if unknown.
};

}  // namespace paceline
