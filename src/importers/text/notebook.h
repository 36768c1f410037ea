#pragma once

#include <memory>
#include <string_view>

#include "base/byte_source.h"

namespace paceline {

bool LooksLikeNotebook(std::string_view head);

// Jupyter saves each line of output on a line of its own. Kaggle saves a whole notebook on one.
bool NotebookHasLines(std::string_view head);

// The text of a notebook's output cells, without its source or images. If it has lines, each piece of text is on the
// line where the file has it. The source must outlive the result.
std::unique_ptr<ByteSource> OpenNotebookOutputs(PeekableSource& notebook);

}  // namespace paceline
