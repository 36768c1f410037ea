#pragma once

#include <string>
#include <string_view>

namespace paceline {

// Unguessable hexadecimal digits.
std::string RandomName(size_t digits);

// Shows knowledge of the token to whoever chose the challenge, without giving the token away.
std::string Prove(std::string_view token, std::string_view challenge);
bool IsProof(std::string_view proof, std::string_view token, std::string_view challenge);

}  // namespace paceline
