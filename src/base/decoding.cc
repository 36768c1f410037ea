#include "base/decoding.h"

#include <iconv.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr size_t kInflatedChunkBytes = 256 << 10;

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

}  // namespace

std::unique_ptr<PeekableSource> Decode(std::unique_ptr<ByteSource> source) {
  auto stream = std::make_unique<PeekableSource>(std::move(source));
  if (stream->head().starts_with("\x1f\x8b")) {
    stream = std::make_unique<PeekableSource>(std::make_unique<GzipSource>(std::move(stream)));
  }
  if (StartsWithAny(stream->head(), {"\xff\xfe", "\xfe\xff"})) {
    stream = std::make_unique<PeekableSource>(std::make_unique<Utf16Source>(std::move(stream)));
  }
  if (stream->head().starts_with("\xef\xbb\xbf")) stream->DropFromHead(3);
  return stream;
}

bool LooksBinary(std::string_view head) {
  if (StartsWithAny(head, {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05", "PK\x03\x04", "\177ELF", "\x89PNG",
                           "\xff\xd8\xff", "\x93NUMPY", "RIFF", "%PDF"})) {
    return true;
  }
  // A log that was truncated while open begins with a run of zeros.
  const size_t size = head.size();
  head = Trim(head, std::string_view("\0", 1));
  if (head.empty()) return size > 0;
  const auto controls = std::ranges::count_if(head, [](char c) { return c >= 0 && c < 0x1b && (c < 7 || c > 13); });
  return static_cast<size_t>(controls) * 25 > head.size();
}

}  // namespace paceline
