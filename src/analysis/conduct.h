#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/source.h"

// What the processes were seen to do, as against what their command or their log says of them.

namespace paceline {

struct RunAnalysis;

// How often DDP exchanges the gradients.
struct Exchanges {
  double per_update = 0;
  double lost_share = 0;  // Of the step: what one exchange for each update would win back.
  Source source;
};

std::optional<Exchanges> ExchangesOf(const RunAnalysis& run);

// Whether the processes train one model together.
struct Cooperation {
  int processes = 1;
  bool has_group = false;
  bool uses_ddp = false;
  bool trains_alone = false;  // Neither gradients nor parameters were seen to cross between them.
  bool is_one_job = false;    // Else Slurm or MPI only numbered them, and they may be meant as separate jobs.
  std::optional<bool> holds_same_data;
  Source source;
};

std::optional<Cooperation> CooperationOf(const RunAnalysis& run);

// A rank's threads, and the CPUs that they run on.
struct CpuUse {
  int rank = 0;
  std::string host;
  double cpus = 0;
  double sharers = 0;  // The ranks on those CPUs, itself included.
  double threads = 0;
  double workers = 0;
  double threads_waiting = 0;  // For a CPU, on average.
  Source source;
};

std::vector<CpuUse> CpuUseOf(const RunAnalysis& run);

}  // namespace paceline
