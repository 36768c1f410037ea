#pragma once

#include <functional>
#include <map>
#include <string>

namespace paceline {

// By name. Each takes any bytes through one parser, the checks and every renderer, and must neither crash nor hang.
const std::map<std::string, std::function<void(const std::string&)>>& FuzzTargets();

}  // namespace paceline
