#pragma once

#include <string>

#include "host/host_facts.h"

namespace paceline {

// The letter that ps shows, such as R, S, T or Z; 0 if there is no such process.
inline char StateOfProcess(int pid) {
  const std::string stat = ProcessFile(pid, "stat");
  const size_t name_end = stat.rfind(") ");
  return name_end == std::string::npos ? '\0' : stat[name_end + 2];
}

}  // namespace paceline
