#pragma once

#include "analysis/study.h"
#include "model/pictures.h"

namespace paceline {

// Those that the evidence allows, of the run that the report is mainly about.
Pictures MakePictures(const Study& study, const Report& report);

}  // namespace paceline
