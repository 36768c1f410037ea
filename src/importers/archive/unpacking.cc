#include "importers/archive/unpacking.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <clocale>
#include <optional>
#include <utility>

#include "base/decoding.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/archive/compression.h"

namespace paceline {
namespace {

// Logs and traces unpack to 10 to 100 times their size.
constexpr double kLargestExpansion = 200;
constexpr double kAlwaysAllowedBytes = 256 << 20;
constexpr double kMostBytes = 100e9;
constexpr double kBytesPerLine = 16;  // Time goes by lines, so short ones count as this long.
constexpr size_t kMostEntries = 100'000;
constexpr size_t kLongestNameBytes = 1024;

using Support = int (*)(archive*);

// The program that unpacks these bytes, which stands for their format; empty if they are not packed.
std::string_view ToolFor(std::string_view head) { return Before(PackingOf(head).value_or(Packing()).command, " "); }

// In the C locale, libarchive gives no name for a member whose name is not ASCII.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    before_ = uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(before_); }

 private:
  locale_t before_;
};

std::string RelativeName(const char* name) {
  std::vector<std::string> parts;
  std::string text = ToUtf8(name == nullptr ? "" : name, kLongestNameBytes);
  std::ranges::replace(text, '\\', '/');
  for (const std::string_view part : Split(text, "/")) {
    if (!IsOneOf(part, {"", ".", ".."})) parts.emplace_back(part);
  }
  return parts.empty() ? "unnamed" : Join(parts, "/");
}

// Reports that a decompressor has failed.
class Watched : public ByteSource {
 public:
  Watched(std::unique_ptr<ByteSource> source, std::function<void()> on_error)
      : source_(std::move(source)), on_error_(std::move(on_error)) {}

  std::string_view Next() override {
    try {
      return source_->Next();
    } catch (const Error&) {
      on_error_();
      throw;
    }
  }

 private:
  std::unique_ptr<ByteSource> source_;
  std::function<void()> on_error_;
};

}  // namespace

class Unpacker::Counted : public ByteSource {
 public:
  Counted(std::unique_ptr<ByteSource> source, std::function<void(std::string_view)> count)
      : source_(std::move(source)), count_(std::move(count)) {}

  std::string_view Next() override {
    const std::string_view chunk = source_->Next();
    count_(chunk);
    return chunk;
  }

 private:
  std::unique_ptr<ByteSource> source_;
  std::function<void(std::string_view)> count_;
};

// libarchive, reading from a source: a compressed stream if there is a filter, and else an archive.
class Unpacker::Reader {
 public:
  Reader(Unpacker& owner, ByteSource& source, Support filter) : owner_(owner), source_(source) {
    if (filter != nullptr) {
      // With a warning, it would start a program.
      if (filter(get()) != ARCHIVE_OK) throw Error("this build's libarchive lacks its compression; unpack it first");
      archive_read_support_format_raw(get());
      archive_read_support_format_empty(get());
    } else {
      archive_read_support_format_tar(get());
      archive_read_support_format_zip_streamable(get());
    }
    owner_.has_unpacked_ = true;
    if (archive_read_open(get(), this, nullptr, Feed, nullptr) < ARCHIVE_WARN) Stop();
    if (archive_filter_count(get()) > 2) throw Error("it is compressed twice; unpack it once");
  }

  // Null at the end.
  archive_entry* NextEntry() {
    if (is_over_) return nullptr;
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(get(), &entry);
    if (status == ARCHIVE_OK || status == ARCHIVE_WARN) return entry;
    if (status != ARCHIVE_EOF) Stop();
    return nullptr;
  }

  // The holes of a sparse member are left out.
  std::string_view NextBlock() {
    while (!is_over_) {
      const void* block = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int status = archive_read_data_block(get(), &block, &size, &offset);
      if (status == ARCHIVE_EOF) break;
      const bool is_cut = status == ARCHIVE_FATAL && (has_read_all_ || source_error_);
      if (status != ARCHIVE_OK && !is_cut && IsZip()) ++owner_.damaged_members_;
      if (status == ARCHIVE_FATAL) {
        Stop();
      } else if (status != ARCHIVE_OK) {
        throw Error(Reason());  // Only this member is lost.
      } else if (size > 0) {
        const std::string_view bytes(static_cast<const char*>(block), size);
        // What tar gives was counted on its way in.
        if ((archive_format(get()) & ARCHIVE_FORMAT_BASE_MASK) != ARCHIVE_FORMAT_TAR) owner_.Charge(bytes);
        return bytes;
      }
    }
    return {};
  }

  bool IsZip() { return (archive_format(get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_ZIP; }

 private:
  archive* get() { return archive_.get(); }

  // An exception must not pass through C.
  static la_ssize_t Feed(archive* /*handle*/, void* self, const void** buffer) {
    Reader& reader = *static_cast<Reader*>(self);
    try {
      const std::string_view chunk = reader.source_.Next();
      reader.has_read_all_ = chunk.empty();
      *buffer = chunk.data();
      return static_cast<la_ssize_t>(chunk.size());
    } catch (const std::exception& error) {
      reader.source_error_ = error.what();
      return ARCHIVE_FATAL;
    }
  }

  std::string Reason() {
    const char* const text = archive_error_string(get());
    return fmt::format("it cannot be unpacked ({})", text == nullptr ? "damaged data" : ToUtf8(Trim(text, " \n"), 100));
  }

  // An error for want of input is a cut.
  void Stop() {
    is_over_ = true;
    if (source_error_) throw Error(*source_error_);
    if (!has_read_all_) throw Error(Reason());
    owner_.is_cut_ = true;
  }

  Unpacker& owner_;
  ByteSource& source_;
  std::optional<std::string> source_error_;
  bool has_read_all_ = false;
  bool is_over_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

// The data of a reader's current entry.
class Unpacker::EntrySource : public ByteSource {
 public:
  explicit EntrySource(Reader& reader) : reader_(&reader) {}
  // The one entry of a compressed stream.
  EntrySource(Unpacker& owner, std::unique_ptr<ByteSource> packed, Support filter)
      : packed_(std::move(packed)), own_reader_(std::make_unique<Reader>(owner, *packed_, filter)) {
    if (own_reader_->NextEntry() != nullptr) reader_ = own_reader_.get();
  }

  std::string_view Next() override {
    const std::string_view block = reader_ == nullptr ? "" : reader_->NextBlock();
    if (block.empty()) reader_ = nullptr;
    return block;
  }

 private:
  std::unique_ptr<ByteSource> packed_;
  std::unique_ptr<Reader> own_reader_;
  Reader* reader_ = nullptr;
};

bool LooksLikeArchive(std::string_view head) {
  const std::string_view tool = ToolFor(head);
  return tool == "tar" || (tool == "unzip" && !Contains(head.substr(0, 512), "/data.pkl"));
}

void Unpacker::Refuse(const std::string& reason) {
  is_past_limit_ = true;
  throw Error(reason);
}

void Unpacker::Charge(std::string_view bytes) {
  const auto packed = static_cast<double>(std::max(file_bytes_, bytes_in_));
  const double most = std::clamp(kLargestExpansion * packed, kAlwaysAllowedBytes, kMostBytes);
  if (static_cast<double>(bytes_out_ += bytes.size()) > most)
    Refuse(fmt::format("it unpacks to over {}, which is the limit for a file of its size", FormatBytes(most)));
  if (static_cast<double>(lines_out_ += std::ranges::count(bytes, '\n')) > most / kBytesPerLine) {
    Refuse(fmt::format("it unpacks to over {} lines, which is the limit for a file of its size",
                       FormatCount(most / kBytesPerLine)));
  }
}

std::unique_ptr<PeekableSource> Unpacker::Open(std::unique_ptr<ByteSource> source) {
  const bool is_member = std::exchange(is_open_, true);
  if (!is_member)
    source =
        std::make_unique<Counted>(std::move(source), [this](std::string_view bytes) { bytes_in_ += bytes.size(); });
  auto stream = std::make_unique<PeekableSource>(std::move(source));
  const std::string_view tool = ToolFor(stream->head());
  const auto watch = [this](std::unique_ptr<ByteSource> unpacked) {
    return std::make_unique<PeekableSource>(
        std::make_unique<Watched>(std::move(unpacked), [this] { damaged_members_ += is_past_limit_ ? 0 : 1; }));
  };
  if (tool == "bzip2" || tool == "lz4") {
    const Support filter = tool == "lz4" ? archive_read_support_filter_lz4 : archive_read_support_filter_bzip2;
    return watch(std::make_unique<EntrySource>(*this, std::move(stream), filter));
  }
  if (tool == "xz" || tool == "zstd") {
    has_unpacked_ = true;
    stream = watch((tool == "xz" ? Unxz : Unzstd)(std::move(stream), is_cut_));
  } else if (tool == "gzip") {
    stream = watch(Gunzip(std::move(stream)));
    // gzip alone cannot expand much, and a log is read in constant memory.
    if (!is_member && !LooksLikeArchive(stream->head())) return stream;
  } else {
    return stream;
  }
  return std::make_unique<PeekableSource>(
      std::make_unique<Counted>(std::move(stream), [this](std::string_view bytes) { Charge(bytes); }));
}

void Unpacker::ForEachMember(PeekableSource& archive, const Visit& visit) {
  const bool is_packed_tar = ToolFor(archive.head()) == "tar" && bytes_out_ > 0;
  try {
    if (!VisitMembers(archive, visit) || !is_packed_tar) return;
    while (!archive.Next().empty()) continue;  // The checksum is at the end.
  } catch (const Error& error) {
    if (is_packed_tar && !is_past_limit_) throw DamagedTar(error.what());
    throw;
  }
}

// False if `visit` stopped it.
bool Unpacker::VisitMembers(ByteSource& archive, const Visit& visit) {
  // Skipping a member of a zip may inflate it. Where the zip was itself unpacked, that has to count too.
  const bool counts_skipped = bytes_out_ > 0;
  Reader reader(*this, archive, nullptr);
  for (bool is_first = true;; is_first = false) {
    try {
      while (counts_skipped && !is_first && reader.IsZip() && !reader.NextBlock().empty()) continue;
    } catch (const Error&) {
      // A limit is met again below, and damage at the next entry.
    }
    Charge("");
    std::string name;
    {
      const Utf8Locale locale;
      archive_entry* const entry = reader.NextEntry();
      if (entry == nullptr) return true;
      if (++entries_ > kMostEntries) Refuse("it has over 100,000 members, which is the limit");
      if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) continue;
      if (archive_entry_is_encrypted(entry) != 0) throw Error("it is encrypted; unpack it with `unzip`");
      name = RelativeName(archive_entry_pathname(entry));
    }
    if (!visit(name, std::make_unique<EntrySource>(reader))) return false;
  }
}

}  // namespace paceline
