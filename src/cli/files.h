#pragma once

#include <filesystem>
#include <string_view>

namespace paceline {

// Throws Error if the file cannot be written, or holds something that does not begin with `start`, in lower case.
void CheckReplaceable(const std::filesystem::path& file, std::string_view start, std::string_view kind);
// Whole or not at all, also when several hosts write it at once.
void WriteFile(const std::filesystem::path& file, std::string_view text);

}  // namespace paceline
