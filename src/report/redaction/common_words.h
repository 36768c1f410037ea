#pragma once

#include <string_view>

namespace paceline {

// Words of launchers, trainers and error messages, which name no person, place or project.
std::string_view CommonWords();

}  // namespace paceline
