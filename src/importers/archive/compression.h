#pragma once

#include <memory>

#include "base/byte_source.h"

namespace paceline {

// libarchive's filters for these drop up to 128 KB before a cut, which is where a killed job's error is. At a cut these
// end quietly, and set `is_cut`.
std::unique_ptr<ByteSource> Unxz(std::unique_ptr<ByteSource> source, bool& is_cut);
std::unique_ptr<ByteSource> Unzstd(std::unique_ptr<ByteSource> source, bool& is_cut);

}  // namespace paceline
