#pragma once

#include <string_view>

namespace paceline {

// One copy of the text for the whole process, so that a thousand ranks share their names. Any thread may call.
std::string_view Intern(std::string_view text);

}  // namespace paceline
