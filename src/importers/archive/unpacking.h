#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "base/error.h"

namespace paceline {

// Whether the bytes begin a tar or zip archive, other than one that torch.save wrote.
bool LooksLikeArchive(std::string_view head);

// Damage in a compressed tar shows only later, so any of its members may have come out wrong.
class DamagedTar : public Error {
 public:
  using Error::Error;
};

// Unpacks one file and the archives in it as a stream, within one limit on the bytes that come out. Nothing is written
// to disk. It must outlive the sources that it returns.
class Unpacker {
 public:
  // Returns false to stop. The name is relative, and has no `.` or `..`.
  using Visit = std::function<bool(const std::string& name, std::unique_ptr<ByteSource> member)>;

  // 0 for a pipe.
  explicit Unpacker(uint64_t file_bytes) : file_bytes_(file_bytes) {}

  // Undoes one layer of gzip, xz, zstd, bzip2 or lz4: first of the file itself, and then of any member.
  std::unique_ptr<PeekableSource> Open(std::unique_ptr<ByteSource> source);
  // Visits the regular files. Throws Error if the archive is damaged or passes a limit, or else DamagedTar.
  void ForEachMember(PeekableSource& archive, const Visit& visit);

  // Whether more than gzip was undone, so that Decode() alone cannot read the file again.
  bool has_unpacked() const { return has_unpacked_; }
  // A stream that is cut off ends quietly, as the logs of killed jobs do.
  bool is_cut() const { return is_cut_; }
  // Rises when a compressed stream or a member of a zip turns out to be damaged. What came out before may be wrong.
  size_t damaged_members() const { return damaged_members_; }

 private:
  class Counted;
  class Reader;
  class EntrySource;

  void Charge(std::string_view bytes);
  [[noreturn]] void Refuse(const std::string& reason);
  bool VisitMembers(ByteSource& archive, const Visit& visit);

  uint64_t file_bytes_;
  uint64_t bytes_in_ = 0;
  uint64_t bytes_out_ = 0;
  uint64_t lines_out_ = 0;
  size_t entries_ = 0;
  size_t damaged_members_ = 0;
  bool is_past_limit_ = false;
  bool is_open_ = false;
  bool has_unpacked_ = false;
  bool is_cut_ = false;
};

}  // namespace paceline
