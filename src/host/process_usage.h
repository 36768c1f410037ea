#pragma once

#include <optional>
#include <string>

#include "model/history.h"

namespace paceline {

// The time that this process's threads have spent on a CPU and waiting for one, and that its CPUs have been idle.
struct CpuSeconds {
  double running = 0;
  double waiting = 0;
  double idle = 0;
};
CpuSeconds ReadCpuSeconds();

// The time that the first thread to ask has waited for a CPU. It keeps its file open for good: opening costs more than
// reading, and the job may have closed the descriptor and got its number again.
class QueueClock {
 public:
  double Seconds();

 private:
  std::optional<int> descriptor_;
};

// Since this process started; 0 if the kernel does not say.
double ProcessAgeSeconds();
// Sets the host's memory. It leaves out mapped files, which the kernel can take back.
void ReadMemory(ProcessStatus& status);
double SentBytes(const std::string& interface);

}  // namespace paceline
