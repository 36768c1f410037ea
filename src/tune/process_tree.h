#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "launch/child.h"

namespace paceline {

// A command and all that it starts, in a session of their own. A keeper process adopts their orphans, and kills them
// all once this object is gone, even if that is because we were killed. None gets to clean up, since a script that is
// asked to end may save a checkpoint, and a shell would go on to its next command.
class ProcessTree {
 public:
  // Their output goes to `log`. Throws Error.
  ProcessTree(const std::vector<std::string>& command, const Variables& variables, const std::filesystem::path& log);
  ProcessTree(const ProcessTree&) = delete;
  ~ProcessTree();

  // The command's, as waitpid gives it, once it has ended.
  std::optional<int> WaitStatus();
  std::vector<pid_t> Processes() const;

 private:
  pid_t keeper_ = -1;
  std::optional<Channel> channel_;
  std::optional<int> wait_status_;
};

}  // namespace paceline
