// The values that show by their own shape, wherever they stand.

#include "report/redaction/values.h"

#include "base/pattern.h"
#include "base/text.h"
#include "report/redaction/quoting.h"

namespace paceline {
namespace {

void FindByShape(std::string_view text, Values& out) {
  static const Pattern shapes(
      R"(\b([A-Za-z][A-Za-z\d+.-]{0,30}:\\?/\\?/[^\s"<>]+))"  // A URL,
      R"(|\b((?:[\w-]+\.)+(?:com|org|net|io|co|ai|dev|app|cloud|edu|gov|invalid)(?::\d+)?[/?][^\s"<>]+))"
      R"(|(/[\w./-]*\?[\w.-]+=[^\s"<>]+))"                                 // also without its start,
      R"(|([^\s"'=]*%(?i:2[0-9a-f]|3[adf]|40)[^\s"'<]*[A-Za-z][^\s"']*))"  // or encoded.
      R"(|([\w.+%-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,})\b)"
      R"(|\b([\w.-]+:[^\s/"':]*[A-Za-z!#$%^&*][^\s/"':]*@[\w.-]+))"  // `user:password@host`
      R"(|(-----BEGIN (?s:.*)))");
  for (const Match& match : shapes.FindAll(text)) {
    std::string_view whole = Unquoted(match[0]);
    if (whole.ends_with('\'')) whole.remove_suffix(1);
    out.push_back({"", whole, Place::kSetting});
  }
}

void FindAfterWords(std::string_view text, Values& out) {
  static const Pattern credentials(
      R"((?i)\b(pass(?:word|wd|phrase|code)|secret|token|key|pin|credentials?|bearer|basic|login)s?)"
      R"((?: +(?:is|was|of|to|provided|given))*:?[ \t]+([^\s"']\S{3,}))");
  static const Pattern variables(R"(\b(?:ENV|ARG|setenv|setx|set -[gUx]+) +([A-Z_][A-Z\d_]*) +([^=].*))");
  static const Pattern elements(R"(<([A-Za-z][\w.-]*)>([^<]+)</)");
  for (const Match& match : elements.FindAll(text)) out.push_back({match[1], match[2], Place::kField});
  for (const Match& match : credentials.FindAll(text)) out.push_back({match[1], Unquoted(match[2]), Place::kProse});
  for (const Match& match : variables.FindAll(text)) out.push_back({match[1], Unquoted(match[2]), Place::kSetting});
}

}  // namespace

Values FindValues(std::string_view text) {
  Values values;
  FindInCommand(text, values);
  FindFields(text, values);
  FindByShape(text, values);
  FindAfterWords(text, values);
  std::erase_if(values, [](const Value& value) { return value.text.empty(); });
  return values;
}

}  // namespace paceline
