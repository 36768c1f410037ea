#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/fact.h"

namespace paceline {

// A timing in a sentence, and the words that say of which run it is.
struct TypedRun {
  std::string_view sentence;
  std::string description;
  Quantity speed;
};

// The runs of `1.27 s/it on one GPU, 2.05 on two`. A sentence that could be paired up in two ways gives none.
std::vector<TypedRun> ReadSentences(std::string_view text);

// Whether the words are of a hope, a guess or someone else's result.
bool IsHearsay(std::string_view text);
// Of one measure, with a unit each.
int CountTimings(std::string_view text);

}  // namespace paceline
