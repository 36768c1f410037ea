#include "base/decoding.h"

#include <iconv.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kInflatedChunkBytes = 256 << 10;
constexpr uint64_t kMostZeroBytes = uint64_t{8} << 30;  // A few seconds' reading. /dev/zero has no end.

// Reads every member of a gzip stream. A cut-off stream ends quietly: the logs of killed jobs are normal input.
class GzipSource : public ByteSource {
 public:
  explicit GzipSource(std::unique_ptr<ByteSource> source) : source_(std::move(source)) {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  std::string_view Next() override {
    while (!damaged_) {
      if (input_.empty()) input_ = source_->Next();
      const bool exhausted = input_.empty();
      if (state_.block_state == ISAL_BLOCK_FINISH) {
        if (!input_.starts_with('\x1f')) return {};
        isal_inflate_reset(&state_);
        state_.crc_flag = ISAL_GZIP;
      }
      // ISA-L does not write through next_in, though it is not declared const.
      state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(input_.data()));
      state_.avail_in = input_.size();
      state_.next_out = reinterpret_cast<uint8_t*>(output_.data());
      state_.avail_out = output_.size();
      damaged_ = isal_inflate(&state_) < 0;
      input_.remove_prefix(input_.size() - state_.avail_in);
      if (const size_t count = output_.size() - state_.avail_out; count > 0) return {output_.data(), count};
      if (exhausted && !damaged_) return {};
    }
    throw Error("the gzip data is damaged");
  }

 private:
  std::unique_ptr<ByteSource> source_;
  inflate_state state_{};
  std::string_view input_;
  std::string output_ = std::string(kInflatedChunkBytes, '\0');
  bool damaged_ = false;
};

// Takes the byte order from the stream's mark. A character that the end of the stream cuts in two is dropped.
class Utf16Source : public ByteSource {
 public:
  explicit Utf16Source(std::unique_ptr<ByteSource> source)
      : source_(std::move(source)), converter_(iconv_open("UTF-8", "UTF-16")) {
    if (reinterpret_cast<intptr_t>(converter_) == -1)
      throw Error("it is UTF-16, and this system's iconv has no module for that. Save it as UTF-8");
  }
  Utf16Source(const Utf16Source&) = delete;
  ~Utf16Source() override { iconv_close(converter_); }

  std::string_view Next() override {
    while (!damaged_) {
      const std::string_view chunk = source_->Next();
      if (chunk.empty()) return {};
      input_ += chunk;
      output_.resize(2 * input_.size());  // Two bytes become at most three.
      char* in = input_.data();
      char* out = output_.data();
      size_t in_left = input_.size();
      size_t out_left = output_.size();
      damaged_ = iconv(converter_, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1) && errno != EINVAL;
      input_.erase(0, input_.size() - in_left);
      if (out != output_.data()) return {output_.data(), out};
    }
    throw Error("the UTF-16 text is damaged");
  }

 private:
  std::unique_ptr<ByteSource> source_;
  iconv_t converter_;
  std::string input_;  // Between chunks, the start of a character.
  std::string output_;
  bool damaged_ = false;
};

// A log that was truncated while open, or whose host crashed, has runs of NULs where its text was. This drops the run
// at the start, and leaves one NUL of any other to mark the gap.
class HoleSource : public ByteSource {
 public:
  explicit HoleSource(std::unique_ptr<ByteSource> source) : source_(std::move(source)) {}

  std::string_view Next() override {
    for (output_.clear(); output_.empty();) {
      const std::string_view chunk = source_->Next();
      if (chunk.find('\0') == std::string_view::npos) {
        is_in_hole_ = false;
        return chunk;
      }
      const bool is_all_zeros = std::memcmp(chunk.data(), chunk.data() + 1, chunk.size() - 1) == 0;
      for (const char c : is_all_zeros ? chunk.substr(0, 1) : chunk) {
        if (c != '\0' || !is_in_hole_) output_ += c;
        is_in_hole_ = c == '\0';
      }
      if ((dropped_bytes_ += chunk.size() - output_.size()) > kMostZeroBytes)
        throw Error("it has over 8 GB of NUL bytes, which is the limit. Take them out with `tr -d '\\0'`");
    }
    return output_;
  }

 private:
  std::unique_ptr<ByteSource> source_;
  std::string output_;
  uint64_t dropped_bytes_ = 0;
  bool is_in_hole_ = true;
};

bool HasBinarySignature(std::string_view head) {
  return PackingOf(head) || StartsWithAny(head, {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05", "\177ELF", "\x89PNG",
                                                 "\xff\xd8\xff", "\x93NUMPY", "RIFF", "%PDF"});
}

}  // namespace

std::unique_ptr<ByteSource> Gunzip(std::unique_ptr<ByteSource> source) {
  return std::make_unique<GzipSource>(std::move(source));
}

std::unique_ptr<PeekableSource> Decode(std::unique_ptr<ByteSource> source) {
  auto stream = std::make_unique<PeekableSource>(std::move(source));
  if (stream->head().starts_with("\x1f\x8b")) {
    stream = std::make_unique<PeekableSource>(Gunzip(std::move(stream)));
  }
  if (StartsWithAny(stream->head(), {"\xff\xfe", "\xfe\xff"})) {
    stream = std::make_unique<PeekableSource>(std::make_unique<Utf16Source>(std::move(stream)));
  }
  if (stream->head().starts_with("\xef\xbb\xbf")) stream->DropFromHead(3);
  if (HasBinarySignature(stream->head())) return stream;
  return std::make_unique<PeekableSource>(std::make_unique<HoleSource>(std::move(stream)));
}

std::optional<Packing> PackingOf(std::string_view head) {
  using namespace std::string_view_literals;
  struct Signature {
    size_t offset;
    std::string_view bytes;
    Packing packing;
  };
  static constexpr Signature kSignatures[] = {
      {0, "\xfd\x37zXZ\0"sv, {"compressed with xz", "xz -d"}},
      {0, "\x28\xb5\x2f\xfd", {"compressed with zstd", "zstd -d"}},
      {0, "\x50\x2a\x4d\x18", {"compressed with zstd", "zstd -d"}},  // As pzstd begins.
      {4, "1AY&SY", {"compressed with bzip2", "bzip2 -d"}},
      {0, "\x04\x22\x4d\x18", {"compressed with lz4", "lz4 -d"}},
      {0, "\x1f\x8b", {"compressed twice", "gzip -d"}},
      {0, "PK\x03\x04", {"a compressed zip archive", "unzip"}},
      {0, "7z\xbc\xaf\x27\x1c", {"a compressed 7z archive", "7z x"}},
      {257, "ustar\0"sv, {"a tar archive", "tar -xf"}},
      {257, "ustar  \0"sv, {"a tar archive", "tar -xf"}},
  };
  for (const auto& [offset, bytes, packing] : kSignatures) {
    if (head.size() > offset && head.substr(offset).starts_with(bytes)) return packing;
  }
  return std::nullopt;
}

bool LooksBinary(std::string_view head) {
  if (HasBinarySignature(head)) return true;
  size_t controls = 0;
  for (char before = ' '; const char c : head) {
    const bool is_hole = c == '\0' && before == '\n';
    controls += c >= 0 && c < 0x1b && (c < 7 || c > 13) && !is_hole ? 1 : 0;
    before = c;
  }
  return controls * 25 > head.size();
}

}  // namespace paceline
