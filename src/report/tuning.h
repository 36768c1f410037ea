#pragma once

#include "model/report.h"
#include "report/page.h"

namespace paceline {

const char* NameOf(TrialVerdict result);
// `0.31 s a step, and faster`
std::string Describe(const TuningTrial& trial);
// The winner first.
void WriteTuning(const Tuning& tuning, Page& page);
// Names `paceline tune`, where it has a setting to try for a job that is slow.
void OfferTuning(const Report& report, Page& page);

}  // namespace paceline
