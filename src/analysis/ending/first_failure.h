#pragma once

#include "analysis/ending/signs.h"
#include "model/outcome.h"

namespace paceline {

struct FirstFailure {
  FailureKind kind = FailureKind::kExit;
  Mark mark = nullptr;       // Null if nothing failed.
  Mark exception = nullptr;  // That carries it.
  Mark kill = nullptr;       // That ended a job which had not ended by itself.
  bool is_certain = true;
  bool ended_job = true;  // Else it is a message after which the job may still be waiting.
};

FirstFailure FindFirstFailure(const Run& run, const Timeline& timeline, const EndingSigns& signs);
Failure Describe(const FirstFailure& first, const Run& run, const Timeline& timeline, const EndingSigns& signs);

}  // namespace paceline
