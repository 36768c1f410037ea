#include "importers/archive/compression.h"

#include <fmt/core.h>
#include <lzma.h>
#include <zstd.h>

#include <new>
#include <span>
#include <string>

#include "base/error.h"

namespace paceline {
namespace {

constexpr size_t kChunkBytes = 256 << 10;
constexpr uint64_t kMostXzMemoryBytes = 128 << 20;  // Twice what `xz -9` needs, and zstd's own limit.

struct Decoded {
  size_t bytes = 0;
  bool is_whole = false;  // The stream may end here.
  const char* error = nullptr;
};

class Xz {
 public:
  Xz() {
    if (lzma_stream_decoder(&stream_, kMostXzMemoryBytes, LZMA_CONCATENATED) != LZMA_OK) throw std::bad_alloc();
  }
  Xz(const Xz&) = delete;
  ~Xz() { lzma_end(&stream_); }

  Decoded Decode(std::string_view& input, std::span<char> output) {
    stream_.next_in = reinterpret_cast<const uint8_t*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<uint8_t*>(output.data());
    stream_.avail_out = output.size();
    const lzma_ret status = lzma_code(&stream_, input.empty() ? LZMA_FINISH : LZMA_RUN);
    input.remove_prefix(input.size() - stream_.avail_in);
    Decoded decoded{output.size() - stream_.avail_out, status == LZMA_STREAM_END};
    if (status != LZMA_OK && status != LZMA_STREAM_END && status != LZMA_BUF_ERROR)
      decoded.error = status == LZMA_MEMLIMIT_ERROR ? "it needs over 134 MB of memory, which is the limit" : "damaged";
    return decoded;
  }

 private:
  lzma_stream stream_{};
};

class Zstd {
 public:
  Zstd() {
    if (!context_) throw std::bad_alloc();
  }

  Decoded Decode(std::string_view& input, std::span<char> output) {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    input.remove_prefix(in.pos);
    // Between frames, a call with no input asks for the next one's header.
    if (in.pos + out.pos > 0) is_whole_ = status == 0;
    return {out.pos, is_whole_, ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool is_whole_ = false;
};

template <typename Decoder>
class DecodingSource : public ByteSource {
 public:
  DecodingSource(std::unique_ptr<ByteSource> source, bool& is_cut) : source_(std::move(source)), is_cut_(is_cut) {}

  std::string_view Next() override {
    while (error_ == nullptr && !has_ended_) {
      if (input_.empty()) input_ = source_->Next();
      const bool is_exhausted = input_.empty();
      const Decoded decoded = decoder_.Decode(input_, output_);
      error_ = decoded.error;
      has_ended_ = is_exhausted && (decoded.is_whole || decoded.bytes == 0);
      if (decoded.bytes > 0) return {output_.data(), decoded.bytes};
      is_cut_ |= has_ended_ && !decoded.is_whole && error_ == nullptr;
    }
    if (error_ != nullptr) throw Error(fmt::format("it cannot be unpacked ({})", error_));
    return {};
  }

 private:
  std::unique_ptr<ByteSource> source_;
  bool& is_cut_;
  Decoder decoder_;
  std::string_view input_;
  std::string output_ = std::string(kChunkBytes, '\0');
  const char* error_ = nullptr;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<ByteSource> Unxz(std::unique_ptr<ByteSource> source, bool& is_cut) {
  return std::make_unique<DecodingSource<Xz>>(std::move(source), is_cut);
}

std::unique_ptr<ByteSource> Unzstd(std::unique_ptr<ByteSource> source, bool& is_cut) {
  return std::make_unique<DecodingSource<Zstd>>(std::move(source), is_cut);
}

}  // namespace paceline
