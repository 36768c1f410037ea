#pragma once

#include <string_view>

namespace paceline {

// Whether a variable, flag or field of this name may hold a password, token, key or PIN, however it is spelt:
// `DB_PASS`, `--api-key`, `logger.authToken`.
bool IsCredentialName(std::string_view name);

}  // namespace paceline
