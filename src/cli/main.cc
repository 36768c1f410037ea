#include <malloc.h>

#include "cli/arguments.h"

int main(int argc, char** argv) {
  // Else a thread's heap grows by a system call for each page, and each buffer is mapped and faulted in afresh.
  constexpr int kHeapStepBytes = 4 << 20;
  mallopt(M_TOP_PAD, kHeapStepBytes);
  mallopt(M_MMAP_THRESHOLD, kHeapStepBytes);
  return paceline::RunCommandLine(argc, argv);
}
