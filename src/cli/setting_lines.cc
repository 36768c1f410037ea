#include "cli/setting_lines.h"

#include <filesystem>
#include <set>
#include <string>

#include "base/credentials.h"
#include "base/decoding.h"
#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "report/redaction/values.h"

namespace paceline {
namespace {

// A job prints its command and its settings first.
constexpr size_t kMostBytesOfFile = 256 << 10;
constexpr size_t kMostBytes = 8 << 20;

std::string StartOf(const std::string& path) {
  std::string text;
  try {
    const std::unique_ptr<ByteSource> source = Decode(OpenFile(path));
    for (std::string_view chunk; text.size() < kMostBytesOfFile && !(chunk = source->Next()).empty();)
      text += chunk.substr(0, kMostBytesOfFile - text.size());
  } catch (const Error&) {
    // The report says what is wrong with the file.
  }
  return text;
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
  for (const InputSummary& input : inputs) {
    std::error_code ignored;
    if (bytes >= kMostBytes) return;
    if (input.skipped || !std::filesystem::is_regular_file(input.path, ignored)) continue;
    const std::string text = continuation.ReplaceAll(StartOf(input.path), " ");
    bytes += text.size();
    if (StartsWithAny(Trim(text, " \n"), {"{", "[{", "\x80", "paceline-"}) && !Contains(Before(text, "\n"), "}"))
      continue;
    for (const std::string_view line : Split(text, "\n")) {
      const bool has_settings = variable.Matches(line) || HasLaunchCommand(line) || SetsCredential(line);
      if (has_settings && seen.emplace(line).second) visit(Trim(line, "\r"));
    }
  }
}

}  // namespace paceline
