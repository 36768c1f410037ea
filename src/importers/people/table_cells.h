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

// Trimmed and unquoted, with plainer figures: `1.422,5` becomes `1422,5`, and `１．５` becomes `1.5`.
std::vector<std::string> SplitCells(std::string_view text, Separator separator);

// Rewrites `1,250` and `1.250` as `1250` or `1.250`, going by the other figures of their column, or else of the table.
void ResolveMarks(const std::vector<std::vector<std::string*>>& columns, Separator separator);

}  // namespace paceline
