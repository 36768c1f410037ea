#pragma once

#include "analysis/study.h"
#include "model/report.h"

namespace paceline {

// Sets the verdict and its sentence from the ranked findings, and makes sure that an open question has a next step.
void SetVerdict(const Study& study, Report& report);

}  // namespace paceline
