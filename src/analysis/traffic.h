#pragma once

#include <optional>
#include <string>

#include "model/run.h"

namespace paceline {

struct RunAnalysis;

// What one all-reduce of the gradients sends, as in plain data parallelism.
struct Traffic {
  double gradient_bytes = 0;
  int ranks = 2;
  std::string origin;  // `22.2M parameters`
  std::optional<Source> source;
  int tree_hosts = 0;  // The hosts, where NCCL is told to use a tree and not a ring.

  static Traffic OfParameters(double parameters, std::optional<int> ranks);
  // Through each link of a ring, and so out of each host.
  double LinkBytes() const;
  double SecondsAt(double bits_per_second) const;
  // No exact method sends less than the gradients themselves.
  double LeastSecondsAt(double bits_per_second) const;
};

// From the collectives called, or else from the model's size.
std::optional<Traffic> TrafficOf(const Run& run);

// What `paceline run --compress auto` would come to. The figures that cannot be known are absent.
struct CompressionEstimate {
  Method method = kFewestAdvised;
  std::optional<double> link_seconds;
  std::optional<double> step_seconds;
};

// By replay, or else by arithmetic at this rate. `compute_seconds` is the step with no exchange, where that is known.
// Empty where the option does not apply, or has given all that it can.
std::optional<CompressionEstimate> EstimateCompression(const RunAnalysis& run, std::optional<double> bits_per_second,
                                                       std::optional<double> compute_seconds);

}  // namespace paceline
