#include "base/decoding.h"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <optional>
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

class Utf16Source : public ByteSource {
 public:
  Utf16Source(std::unique_ptr<ByteSource> source, bool big_endian)
      : source_(std::move(source)), big_endian_(big_endian) {}

  std::string_view Next() override {
    output_.clear();
    while (output_.empty()) {
      const std::string_view chunk = source_->Next();
      if (chunk.empty()) break;
      for (const char c : chunk) AddByte(static_cast<unsigned char>(c));
    }
    return output_;
  }

 private:
  void AddByte(char32_t byte) {
    if (!first_byte_) {
      first_byte_ = byte;
      return;
    }
    const char32_t unit = big_endian_ ? (*first_byte_ << 8 | byte) : (byte << 8 | *first_byte_);
    first_byte_.reset();
    const char32_t high = std::exchange(high_surrogate_, 0);
    if (unit >= 0xD800 && unit < 0xDC00) {
      high_surrogate_ = unit;
    } else if (unit < 0xDC00 || unit >= 0xE000) {
      AppendUtf8(unit, output_);
    } else if (high != 0) {
      AppendUtf8(0x10000 + ((high - 0xD800) << 10) + (unit - 0xDC00), output_);
    }
  }

  std::unique_ptr<ByteSource> source_;
  bool big_endian_;
  std::optional<char32_t> first_byte_;
  char32_t high_surrogate_ = 0;
  std::string output_;
};

// Mostly-ASCII text in UTF-16 has a zero in every other byte.
bool HasZerosAt(std::string_view head, size_t parity) {
  size_t ascii_units = 0;
  for (size_t i = 0; i + 1 < head.size(); i += 2) ascii_units += head[i + parity] == 0 && head[i + 1 - parity] > 0;
  return head.size() >= 4 && ascii_units * 2 > head.size() * 7 / 10;
}

}  // namespace

std::unique_ptr<PeekableSource> Decode(std::unique_ptr<ByteSource> source) {
  auto stream = std::make_unique<PeekableSource>(std::move(source));
  if (stream->head().starts_with("\x1f\x8b")) {
    stream = std::make_unique<PeekableSource>(std::make_unique<GzipSource>(std::move(stream)));
  }
  const bool big_endian = stream->head().starts_with("\xfe\xff") || HasZerosAt(stream->head(), 0);
  if (big_endian || stream->head().starts_with("\xff\xfe") || HasZerosAt(stream->head(), 1)) {
    stream = std::make_unique<PeekableSource>(std::make_unique<Utf16Source>(std::move(stream), big_endian));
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
