#include "cli/setting_lines.h"

#include <filesystem>
#include <set>
#include <string>

#include "base/credentials.h"
#include "base/decoding.h"
#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "importers/archive/unpacking.h"
#include "importers/text/envelope.h"
#include "importers/text/notebook.h"
#include "importers/trackers/trackers.h"
#include "report/redaction/values.h"

namespace paceline {
namespace {

// A job prints its command and its settings first.
constexpr size_t kMostBytesOfFile = 256 << 10;
constexpr size_t kMostBytes = 8 << 20;

std::string StartOf(ByteSource& source) {
  std::string text;
  try {
    for (std::string_view chunk; text.size() < kMostBytesOfFile && !(chunk = source.Next()).empty();)
      text += chunk.substr(0, kMostBytesOfFile - text.size());
  } catch (const Error&) {
    // The report says what is wrong with the file.
  }
  return text;
}

// Gives the start of each text that was read from a file, until `visit` returns false.
class TextWalk {
 public:
  TextWalk(const std::set<std::string>& read, std::function<bool(std::string)> visit, uint64_t file_bytes)
      : read_(read), visit_(std::move(visit)), unpacker_(file_bytes) {}

  bool Walk(std::unique_ptr<ByteSource> file, const std::string& name) {
    bool goes_on = true;
    try {
      std::unique_ptr<PeekableSource> source = unpacker_.Open(std::move(file));
      if (LooksLikeWandbFile(source->head())) return visit_(StartOf(*OpenWandbConsole(*source)));
      if (!LooksLikeArchive(source->head())) {
        source = Decode(std::move(source));
        return visit_(LooksLikeNotebook(source->head()) ? StartOf(*OpenNotebookOutputs(*source)) : StartOf(*source));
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
  const std::set<std::string>& read_;
  std::function<bool(std::string)> visit_;
  Unpacker unpacker_;
};

// The file itself, or the archive that holds it; empty for a pipe.
std::filesystem::path FileOnDisk(std::filesystem::path path) {
  std::error_code ignored;
  while (path.has_relative_path() && !std::filesystem::exists(path, ignored)) path = path.parent_path();
  return std::filesystem::is_regular_file(path, ignored) ? path : "";
}

bool SetsCredential(std::string_view line) {
  static const Pattern names(R"(([A-Za-z][\w-]*)["'\]]*(?: ?=|: | \.\.\.\.)|--([\w.-]+) )");
  for (const Match& name : names.FindAll(line)) {
    if (IsCredentialName(name[1]) || IsCredentialName(name[2])) return true;
  }
  return false;
}

}  // namespace

void ForEachSettingLine(const std::vector<InputSummary>& inputs, const std::function<void(std::string_view)>& visit) {
  static const Pattern continuation(R"(\\\r?\n)");
  static const Pattern variable(R"(^[\s+$]*(?:export +|declare -x )?[A-Z_][A-Z\d_]+=)");
  std::set<std::string, std::less<>> seen;
  size_t bytes = 0;
  const auto visit_text = [&](std::string text) {
    text = continuation.ReplaceAll(text, " ");
    bytes += text.size();
    if (StartsWithAny(Trim(text, " \n"), {"{", "[{", "\x80", "paceline-"}) && !Contains(Before(text, "\n"), "}"))
      return bytes < kMostBytes;
    for (std::string_view line : Split(text, "\n")) {
      const std::optional<Envelope> envelope = OpenEnvelope(line);
      if (envelope) line = envelope->text;
      const bool has_settings = variable.Matches(line) || HasLaunchCommand(line) || SetsCredential(line);
      if (has_settings && seen.emplace(line).second) visit(Trim(line, "\r"));
    }
    return bytes < kMostBytes;
  };
  std::set<std::string> read;
  for (const InputSummary& input : inputs) {
    // What is not known to be a setting in these is never quoted.
    const bool is_binary = input.formats.size() == 1 && IsOneOf(input.formats[0], {kTensorBoard, "nsight-systems"});
    if (!input.skipped && !is_binary) read.insert(input.path);
  }
  std::set<std::string> walked;
  for (const InputSummary& input : inputs) {
    const std::string file = read.contains(input.path) ? FileOnDisk(input.path).string() : "";
    if (file.empty() || !walked.insert(file).second) continue;
    std::error_code ignored;
    try {
      if (!TextWalk(read, visit_text, std::filesystem::file_size(file, ignored)).Walk(OpenFile(file), file)) return;
    } catch (const Error&) {
      // It has gone since it was read.
    }
  }
}

}  // namespace paceline
