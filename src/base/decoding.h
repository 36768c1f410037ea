#pragma once

#include <memory>
#include <string_view>

#include "base/byte_source.h"

namespace paceline {

// Undoes gzip, converts UTF-16 that begins with a byte-order mark, and drops that mark or UTF-8's.
std::unique_ptr<PeekableSource> Decode(std::unique_ptr<ByteSource> source);

// Whether decoded bytes are a checkpoint, an image, UTF-16 with no mark or the like. A few stray bytes in a log are not
// enough.
bool LooksBinary(std::string_view head);

}  // namespace paceline
