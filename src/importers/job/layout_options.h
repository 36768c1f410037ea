#pragma once

#include <string_view>

#include "importers/importer.h"

namespace paceline {

// The line without its rank. Every rank prints the same layout, which is then kept once.
Line AboutJob(Line line);

// Emits one of the names of model/layout_facts.h.
void EmitParallelism(const Line& line, std::string_view name, Basis basis);

// Emits what an option says of how the job is split: `--tensor-model-parallel-size`,
// `parallelism.tensor_parallel_degree`, `fsdp`. Returns false, and emits nothing, for any other option.
bool EmitLayoutOption(const Line& line, std::string_view name, std::string_view value, Basis basis);

}  // namespace paceline
