#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string>

// A process holds a lock on its recording for as long as it lives, which tells a running job from one that was cut off.

namespace paceline {

// One byte far beyond the file's end, so that no reader is held up where locks are mandatory.
inline struct flock WriterLock() {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = off_t{1} << 62, .l_len = 1};
}

// Does nothing on a file system without locks.
inline void HoldWriterLock(int descriptor) {
  struct flock lock = WriterLock();
  fcntl(descriptor, F_OFD_SETLK, &lock);
}

inline bool HasLiveWriter(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  struct flock lock = WriterLock();
  const bool is_held = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  close(descriptor);
  return is_held;
}

}  // namespace paceline
