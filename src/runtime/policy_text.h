#pragma once

#include <string>

#include "runtime/exchange_policy.h"

namespace paceline {

// Why the method is what it is, as a clause.
std::string ReasonOf(const Policy& policy);
// The method and the reason, as a sentence.
std::string Announce(const Policy& policy);

}  // namespace paceline
