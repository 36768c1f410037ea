#pragma once

#include "analysis/study.h"
#include "model/report.h"

namespace paceline {

// A finding about speed in a run whose step time is disputed becomes a suspect with no cost, and cites both figures.
void DoubtIfDisputed(const Study& study, Finding& finding);

// Keeps a disputed run from being called healthy, and tells of a job that has not begun to train.
void TellDoubts(const Study& study, Report& report);

}  // namespace paceline
