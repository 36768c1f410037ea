#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/exchange.h"

namespace paceline {

struct Prediction {
  int hosts = 1;
  int ranks_per_host = 1;
  double bits_per_second = 0;
  std::string backend;
  Compression compression = Compression::kNone;
  bool fixes = false;              // Under `--fix`, which `--compress` implies.
  Method method = Method::kStock;  // What that would come to.
  std::optional<double> step_seconds;
  std::optional<double> speedup;  // Over the known run.
  std::optional<double> efficiency;
  // The range of the step, where it is not known how much of the transfer hides behind computing.
  std::optional<double> shortest_seconds;
  std::optional<double> longest_seconds;
};

struct Forecast {
  std::vector<Prediction> predictions;  // The set-up asked for, then alternatives.
  std::optional<std::string> withheld;  // Why there are no figures.
  std::string split;                    // How the job shards or splits its model, if it does.
  int known_ranks = 1;
  std::optional<double> known_step_seconds;
  std::optional<double> gradient_bytes;
  std::optional<double> replay_error;
  int break_even_hosts = 2;  // The last of this many hosts pays from the rate below.
  std::optional<double> break_even_bits_per_second;
};

}  // namespace paceline
