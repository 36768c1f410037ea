#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/byte_source.h"

namespace paceline {

// Undoes gzip, converts UTF-16 that begins with a byte-order mark, and drops that mark or UTF-8's. In text, it drops
// the NULs at the start and shortens any other run of them to one.
std::unique_ptr<PeekableSource> Decode(std::unique_ptr<ByteSource> source);

// Undoes gzip alone. A stream that is cut off ends quietly.
std::unique_ptr<ByteSource> Gunzip(std::unique_ptr<ByteSource> source);

// A compression or an archive that Decode does not undo.
struct Packing {
  std::string_view description;
  std::string_view command;  // That unpacks it.
};
std::optional<Packing> PackingOf(std::string_view head);

// Whether decoded bytes are a checkpoint, an image, UTF-16 with no mark or the like. A few stray bytes in a log are not
// enough.
bool LooksBinary(std::string_view head);

}  // namespace paceline
