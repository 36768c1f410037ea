#pragma once

#include <optional>
#include <string>

#include "model/source.h"

namespace paceline {

// The size of each axis along which a job is split over its ranks; 1 where it is unused.
struct ParallelLayout {
  int replicate = 1;
  int shard = 1;
  int tensor = 1;
  int pipeline = 1;
  int context = 1;
  int expert = 1;

  // The ranks that work on the same batch.
  int RanksPerBatch() const { return tensor * pipeline * context; }
};

enum class Strategy {
  kUnknown,
  kDataParallel,   // Every rank holds the whole model, and only gradients are exchanged.
  kSharded,        // FSDP or ZeRO: every rank has its own batch, but weights or optimizer states are split.
  kModelParallel,  // Tensor, pipeline, context or expert parallelism, alone or with the others.
};

// What the input says of how a job is split. It may name the strategy and not give the sizes.
struct Parallelism {
  Strategy strategy = Strategy::kUnknown;
  std::string name;  // Completes "the job uses ...": `FSDP`, `tensor and pipeline parallelism`.
  std::optional<ParallelLayout> layout;
  std::optional<Source> source;
  int zero_stage = 0;

  bool IsDataParallel() const { return strategy == Strategy::kDataParallel; }
  // Then nothing that is worked out for DDP holds.
  bool SplitsModel() const { return strategy == Strategy::kSharded || strategy == Strategy::kModelParallel; }
};

}  // namespace paceline
