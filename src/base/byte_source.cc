#include "base/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace paceline {
namespace {

constexpr size_t kHeadBytes = 4096;
constexpr size_t kChunkBytes = 256 << 10;

class FileSource : public ByteSource {
 public:
  explicit FileSource(int descriptor) : descriptor_(descriptor) {}
  ~FileSource() override { close(descriptor_); }

  std::string_view Next() override {
    // The first read is small, as most files in a folder are turned down on their head.
    buffer_.resize(buffer_.empty() ? kHeadBytes : kChunkBytes);
    while (!ended_) {
      const ssize_t count = read(descriptor_, buffer_.data(), buffer_.size());
      if (count > 0) return {buffer_.data(), static_cast<size_t>(count)};
      if (count < 0 && errno != EINTR) throw Error(std::strerror(errno));
      ended_ = count == 0;
    }
    return {};
  }

 private:
  int descriptor_;
  std::string buffer_;
  bool ended_ = false;  // A terminal would wait for more after its end-of-file.
};

// After logrotate's copytruncate, a log begins with a hole as long as all that was ever written to it.
void SkipLeadingHole(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size <= off_t{kHeadBytes}) return;
  if (lseek(descriptor, lseek(descriptor, 0, SEEK_CUR), SEEK_DATA) < 0 && errno == ENXIO)
    lseek(descriptor, 0, SEEK_END);
}

class MemorySource : public ByteSource {
 public:
  MemorySource(std::string bytes, size_t chunk_bytes) : bytes_(std::move(bytes)), chunk_bytes_(chunk_bytes) {}

  std::string_view Next() override {
    const std::string_view chunk = std::string_view(bytes_).substr(position_, chunk_bytes_);
    position_ += chunk.size();
    return chunk;
  }

 private:
  std::string bytes_;
  size_t chunk_bytes_;
  size_t position_ = 0;
};

}  // namespace

std::unique_ptr<ByteSource> OpenFile(const std::string& path) {
  const int descriptor = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw Error(std::strerror(errno));
  SkipLeadingHole(descriptor);
  return std::make_unique<FileSource>(descriptor);
}

std::unique_ptr<ByteSource> OpenMemory(std::string bytes, size_t chunk_bytes) {
  return std::make_unique<MemorySource>(std::move(bytes), chunk_bytes);
}

PeekableSource::PeekableSource(std::unique_ptr<ByteSource> source) : source_(std::move(source)) {
  while (head_.size() < kHeadBytes) {
    const std::string_view chunk = source_->Next();
    if (chunk.empty()) break;
    head_ += chunk;
  }
}

std::string_view PeekableSource::Next() {
  if (!std::exchange(head_given_, true) && !head_.empty()) return head_;
  return source_->Next();
}

}  // namespace paceline
