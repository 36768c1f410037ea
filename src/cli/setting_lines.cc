#include "cli/setting_lines.h"

#include <set>
#include <string>

#include "base/credentials.h"
#include "base/pattern.h"
#include "base/text.h"
#include "ingest/rereading.h"
#include "report/redaction/values.h"

namespace paceline {
namespace {

constexpr size_t kMostBytes = 8 << 20;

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
  ForEachStartOfText(inputs, [&](const std::string& start) {
    const std::string text = continuation.ReplaceAll(start, " ");
    for (const std::string_view line : Split(text, "\n")) {
      const bool has_settings = variable.Matches(line) || HasLaunchCommand(line) || SetsCredential(line);
      if (has_settings && seen.emplace(line).second) visit(Trim(line, "\r"));
    }
    return (bytes += text.size()) < kMostBytes;
  });
}

}  // namespace paceline
