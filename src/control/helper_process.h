#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "control/channel.h"

namespace paceline {

// A process whose short output we read. It is killed when this is destroyed, or when its parent dies.
class HelperProcess {
 public:
  HelperProcess(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables);
  HelperProcess(const HelperProcess&) = delete;
  ~HelperProcess();

  // Reads what has come by the deadline. Returns whether the process has closed its output.
  bool Read(Deadline deadline);
  const std::string& output() const { return output_; }

 private:
  pid_t pid_ = -1;
  Socket pipe_{-1};
  std::string output_;
  bool has_ended_ = false;
};

}  // namespace paceline
