#pragma once

#include "base/text.h"
#include "model/run.h"

namespace paceline {

// NCCL_ALGO is a list of algorithms, or since 2.24 several such lists, each for a collective.
inline bool IsToldToUseTree(const Run& run) {
  if (run.facts.Value(kBackend) == "gloo") return false;
  const std::string choice = Lower(run.facts.Value("NCCL_ALGO"));
  const std::string_view own = After(choice, "allreduce:");
  return Trim(Before(own.empty() ? choice : own, ";"), " \"'") == "tree";
}

}  // namespace paceline
