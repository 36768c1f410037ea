#pragma once

#include <string_view>

#include "base/vocabulary.h"

namespace paceline {

// Whether a run of letters and digits looks like a key or a hash, and not like a word, a name in code or a figure.
bool LooksRandom(std::string_view run, const Vocabulary& words);

}  // namespace paceline
