#pragma once

#include <cstddef>

#include "model/fact.h"

namespace paceline {

// Equal for facts that say the same thing about the same process, so that a log's repeats are kept once.
size_t IdentityOf(const FactValue& value, const Scope& scope, Basis basis);

// Whether the fact is about the machines, whatever run it was pasted beside.
bool IsAboutMachine(const FactValue& value);

}  // namespace paceline
