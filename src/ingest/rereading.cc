#include "ingest/rereading.h"

#include <filesystem>
#include <set>

#include "base/decoding.h"
#include "base/error.h"
#include "base/text.h"
#include "importers/archive/unpacking.h"
#include "importers/text/envelope.h"
#include "importers/text/notebook.h"
#include "importers/trackers/trackers.h"

namespace paceline {
namespace {

constexpr size_t kStartBytes = 256 << 10;  // A job prints its command and its settings first.

std::string StartOf(ByteSource& source) {
  std::string text;
  try {
    for (std::string_view chunk; text.size() < kStartBytes && !(chunk = source.Next()).empty();)
      text += chunk.substr(0, kStartBytes - text.size());
  } catch (const Error&) {
    // The report says what is wrong with the file.
  }
  return text;
}

bool IsDocument(std::string_view text) {
  return StartsWithAny(Trim(text, " \n"), {"{", "[{", "\x80", "paceline-"}) && !Contains(Before(text, "\n"), "}");
}

std::string WithoutEnvelopes(std::string_view text) {
  std::string opened;
  for (; !text.empty(); text = After(text, "\n")) {
    const std::string_view line = Before(text, "\n");
    const std::optional<Envelope> envelope = OpenEnvelope(line);
    opened.append(envelope ? envelope->text : line).append(envelope && envelope->is_partial ? "" : "\n");
  }
  return opened;
}

// Goes through one file on disk, and those of its members that were read.
class TextWalk {
 public:
  using Visit = std::function<bool(const std::string&)>;

  TextWalk(const std::set<std::string>& read, const Visit& visit, uint64_t file_bytes)
      : read_(read), visit_(visit), unpacker_(file_bytes) {}

  // False once `visit` has returned false.
  bool Walk(std::unique_ptr<ByteSource> file, const std::string& name) {
    bool goes_on = true;
    try {
      std::unique_ptr<PeekableSource> source = unpacker_.Open(std::move(file));
      if (LooksLikeWandbFile(source->head())) return Give(*OpenWandbConsole(*source));
      if (!LooksLikeArchive(source->head())) {
        source = Decode(std::move(source));
        return LooksLikeNotebook(source->head()) ? Give(*OpenNotebookOutputs(*source)) : Give(*source);
      }
      unpacker_.ForEachMember(*source, [&](const std::string& member, std::unique_ptr<ByteSource> bytes) {
        const std::string path = name + "/" + member;
        const auto inside = read_.lower_bound(path + "/");
        if (read_.contains(path) || (inside != read_.end() && inside->starts_with(path + "/")))
          goes_on = Walk(std::move(bytes), path);
        return goes_on;
      });
    } catch (const Error&) {
      // As above.
    }
    return goes_on;
  }

 private:
  bool Give(ByteSource& source) {
    const std::string text = StartOf(source);
    return IsDocument(text) || visit_(WithoutEnvelopes(text));
  }

  const std::set<std::string>& read_;
  const Visit& visit_;
  Unpacker unpacker_;
};

// The file itself, or the archive that holds it; empty for a pipe.
std::filesystem::path FileOnDisk(std::filesystem::path path) {
  std::error_code ignored;
  while (path.has_relative_path() && !std::filesystem::exists(path, ignored)) path = path.parent_path();
  return std::filesystem::is_regular_file(path, ignored) ? path : "";
}

}  // namespace

void ForEachStartOfText(const std::vector<InputSummary>& inputs, const std::function<bool(const std::string&)>& visit) {
  std::set<std::string> read;
  for (const InputSummary& input : inputs) {
    const bool is_binary = input.formats.size() == 1 && IsOneOf(input.formats[0], {kTensorBoard, "nsight-systems"});
    if (!input.skipped && !is_binary) read.insert(input.path);
  }
  std::set<std::string> walked;
  for (const InputSummary& input : inputs) {
    const std::string file = read.contains(input.path) ? FileOnDisk(input.path).string() : "";
    if (file.empty() || !walked.insert(file).second) continue;
    std::error_code ignored;
    try {
      if (!TextWalk(read, visit, std::filesystem::file_size(file, ignored)).Walk(OpenFile(file), file)) return;
    } catch (const Error&) {
      // It has gone since it was read.
    }
  }
}

}  // namespace paceline
