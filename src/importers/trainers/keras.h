#pragma once

#include <memory>

#include "importers/importer.h"

namespace paceline {

std::unique_ptr<Importer> MakeKerasImporter();

}  // namespace paceline
