#include "control/helper_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/text.h"
#include "host/system_calls.h"

namespace paceline {
namespace {

constexpr size_t kLongestOutputBytes = 128 << 10;

}  // namespace

HelperProcess::HelperProcess(const std::vector<std::string>& command,
                             const std::map<std::string, std::string>& variables) {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // The helper is not part of the launcher's job, so it must not inherit the launcher's variables.
    if (!variables.contains(std::string(Before(*entry, "="))) && !StartsWithAny(*entry, {"TORCHELASTIC_", "PACELINE_"}))
      environment.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) environment.emplace_back(name).append("=").append(value);
  const std::vector<char*> words = ExecList(command);
  const std::vector<char*> entries = ExecList(environment);
  std::array<int, 2> ends{-1, -1};
  has_ended_ = pipe2(ends.data(), O_CLOEXEC) != 0;
  pipe_ = Socket(ends[0]);
  const Socket childs_end(ends[1]);
  if (has_ended_ || (pid_ = fork()) != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int nothing = open("/dev/null", O_RDWR);
  dup2(nothing, STDIN_FILENO);
  dup2(childs_end.get(), STDOUT_FILENO);
  dup2(nothing, STDERR_FILENO);
  execvpe(words[0], words.data(), entries.data());
  _exit(1);
}

HelperProcess::~HelperProcess() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  // One that is stuck in the GPU's driver may never end.
  for (int tries = 0; tries < 200 && waitpid(pid_, nullptr, WNOHANG) == 0; ++tries) usleep(10000);
}

bool HelperProcess::Read(Deadline deadline) {
  std::array<char, 4096> bytes{};
  while (!has_ended_ && pipe_.Await(POLLIN, deadline)) {
    const ssize_t count = read(pipe_.get(), bytes.data(), bytes.size());
    has_ended_ = count <= 0 || output_.size() > kLongestOutputBytes;
    if (count > 0) output_.append(bytes.data(), count);
  }
  return has_ended_;
}

}  // namespace paceline
