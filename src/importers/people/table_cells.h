#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paceline {

// By preference.
enum class Separator { kBar, kTab, kSemicolon, kComma, kGap, kSpace };
constexpr Separator kSeparators[] = {Separator::kBar,   Separator::kTab, Separator::kSemicolon,
                                     Separator::kComma, Separator::kGap, Separator::kSpace};
constexpr char CharacterOf(Separator separator) { return "|\t;,  "[static_cast<size_t>(separator)]; }

// Trimmed and unquoted, with figures as a program would write them: `1.422,5` and `１４２２．５` become `1422.5`.
std::vector<std::string> SplitCells(std::string_view text, Separator separator);

}  // namespace paceline
