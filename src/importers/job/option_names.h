#pragma once

#include <string>
#include <string_view>

#include "importers/importer.h"

namespace paceline {

// In lower case, with underscores, and without dashes or quotes around it.
std::string NormalOptionName(std::string_view name);

// Emits an option under its one name, however the command, config or table spelt it: `--per_device_train_batch_size`,
// `SOLVER.IMS_PER_BATCH`, `sync-bn`. Returns false, and emits nothing, for a name that it does not know.
bool EmitOption(const Line& line, std::string_view name, std::string_view value, Basis basis);
// Also emits unknown options, for the list of differences, but none that may hold a secret.
void EmitAnyOption(const Line& line, std::string_view name, std::string_view value, Basis basis);

// Emits an environment variable if it is one that bears on distributed training.
bool EmitVariable(const Line& line, std::string_view name, std::string_view value, Basis basis);

}  // namespace paceline
