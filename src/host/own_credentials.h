#pragma once

#include <string>
#include <string_view>

namespace paceline {

// For an error's message that is to be stored or sent. It leaves `***` in place of each credential that this process
// was given in a variable or a flag, of a URL's password and query, and of the value in `token=...` and its like.
std::string WithoutCredentials(std::string_view message);

}  // namespace paceline
