// Named values and strings in a log's line: `NAME=v`, `name: v`, `name ..... v`, and the items of Python's and JSON's
// containers.

#include <algorithm>
#include <utility>

#include "base/credentials.h"
#include "base/pattern.h"
#include "base/text.h"
#include "report/redaction/quoting.h"
#include "report/redaction/values.h"

namespace paceline {
namespace {

constexpr size_t kContextBytes = 48;

bool IsNameChar(char c) { return IsWordChar(c) || c == '.' || c == '-'; }

bool IsVariableName(std::string_view name) {
  name = name.substr(name.rfind('.') + 1);
  return name.size() > 1 && std::ranges::none_of(name, [](char c) { return IsLetter(c) && !IsUpper(c); });
}

// A sentence follows such a name, and is searched in its turn.
bool BeginsSentence(std::string_view name) {
  static const Pattern names(
      R"((?i)(?:error|exception|warning|interrupt)$|^(?:warn|info|fatal|message|reason|why|nvrm)$)"
      R"(|\.(?:py|cc|cpp|cu|h|hpp|sh)$|^(?:error|fix)\.)");
  return names.Matches(name);
}

// Python and NCCL put names of code and their own errors in quotes, too.
bool IsCodeOrError(std::string_view before, std::string_view literal, std::string_view after) {
  static const Pattern identifier(R"(^(?:[A-Za-z_]+\d{0,2}[a-z]?(?:[._]\d{1,4})*(?:[._]|$))+$)");
  static const Pattern leads(R"((?:module(?: named)?|attribute|argument:?|\bname|from|KeyError:|object|type) $)");
  if (before.ends_with("File ") || (before.ends_with("failure ") && ContainsAny(before, {"Cuda", "CUDA"}))) return true;
  return (leads.Matches(before) || after.starts_with(" object")) && identifier.Matches(literal);
}

class FieldReader {
 public:
  FieldReader(std::string_view text, Values& out) : text_(text), out_(out) {}

  void Read() {
    while (at_ < text_.size()) {
      const size_t start = at_;
      if (OpensQuote()) {
        ReadLiteral();
      } else if (IsWordChar(text_[at_])) {
        at_ = std::find_if_not(text_.begin() + at_, text_.end(), IsNameChar) - text_.begin();
        const std::string_view name = Before(text_.substr(start, at_ - start), "..");
        const size_t end = std::exchange(at_, start + name.size());
        if (std::ranges::none_of(name, IsLetter) || !ReadValueOf(name, false)) at_ = end;
      } else {
        ++at_;
      }
    }
  }

 private:
  std::string_view Rest() const { return text_.substr(at_); }
  std::string_view Preceding(size_t end) const {
    return text_.substr(0, end).substr(end - std::min(end, kContextBytes));
  }
  size_t After(size_t start, std::string_view characters) const {
    return std::min(text_.find_first_not_of(characters, start), text_.size());
  }

  bool OpensQuote() const {
    static const Pattern prefix(R"((?:^|\W)(?:[bfru]|rb|br|fr|rf)$)");
    if (!IsQuote(text_[at_]) || Rest().starts_with("'['")) return false;
    return at_ == 0 || !IsWordChar(text_[at_ - 1]) || prefix.Matches(Preceding(at_));
  }

  void ReadLiteral() {
    const size_t start = at_;
    const size_t end = ClosingQuote(text_, start);
    const std::string_view literal = Trim(text_.substr(start + 1, end - start - 1), "\\");
    at_ = std::min(end + 1, text_.size());
    const bool is_name = !literal.empty() && std::ranges::all_of(literal, IsNameChar);
    if (is_name && ReadValueOf(literal, true)) return;
    if (!IsCodeOrError(Preceding(start), literal, Rest())) out_.push_back({"", literal, Place::kField});
  }

  // Moves past the value, if one follows the name.
  bool ReadValueOf(std::string_view name, bool is_quoted) {
    const size_t sign = After(After(at_, is_quoted ? "]" : ""), " \t");
    const std::string_view rest = text_.substr(sign);
    if (rest.empty() || !Contains("=:.,", rest.substr(0, 1)) || StartsWithAny(rest, {"::", "://"})) return false;
    const bool is_credential = IsCredentialName(name) && !BeginsSentence(name);
    if (rest[0] == ',' ? !(is_quoted && is_credential) : rest[0] == '.' && !rest.starts_with("....")) return false;
    const size_t after_sign =
        rest[0] == '.' ? After(sign, ".") : sign + (StartsWithAny(rest, {"==", ":=", "=>"}) ? 2 : 1);
    const size_t start = After(after_sign, " \t");
    const bool is_assigned = rest[0] == '=';
    const bool is_tight = start == after_sign;
    // `A= B=1` has no value, and `host:29500` no name.
    if (start == text_.size() || (is_assigned && !is_tight && sign == at_ && !is_credential)) return false;
    if (!is_assigned && is_tight && !is_quoted && !is_credential) return false;
    if (is_credential) return TakeCredential(name, start, is_assigned || is_quoted);
    if (BeginsSentence(name) || OpensContainer(start)) return false;
    const Place place = IsVariableName(name) && (is_assigned || is_quoted) ? Place::kSetting : Place::kField;
    if (is_assigned || is_quoted || IsQuote(text_[start])) return Take(name, start, EndOfWord(text_, start), place);
    if (rest[0] == '.') return Take(name, start, text_.size(), Place::kSetting);
    return TakeAfterColon(name, start);
  }

  // Its items are fields of their own.
  bool OpensContainer(size_t start) const {
    static const Pattern container(R"(^(?:\{|[A-Za-z][\w.]*\((?:\w+=|['"{\[)])|[\[(]+['"{]))");
    return container.Matches(text_.substr(start, kContextBytes));
  }

  bool Take(std::string_view name, size_t start, size_t end, Place place) {
    out_.push_back({name, Unquoted(text_.substr(start, end - start)), place});
    at_ = std::max(end, start + 1);
    return true;
  }

  size_t EndOfField(size_t start) const {
    static const Pattern ends(R"(\t|\n|  | \||[,.] |[,;]? [\w.-]+(?:=|: )|$)");
    return start + (ends.Find(text_.substr(start))->groups[0].data() - text_.substr(start).data());
  }

  // It may have several words, as `Bearer abc` and a list of cookies have.
  bool TakeCredential(std::string_view name, size_t start, bool is_one_word) {
    const size_t word_end = EndOfWord(text_, start);
    if (IsQuote(text_[start]) || Contains(Lower(name), "cookie"))
      return Take(name, start, IsQuote(text_[start]) ? word_end : text_.size(), Place::kSetting);
    if (!is_one_word) return Take(name, start, EndOfField(word_end), Place::kSetting);
    Take(name, start, word_end, Place::kSetting);
    if (const std::string_view next = Before(Trim(Rest().substr(0, kContextBytes), " "), " ");
        Rest().starts_with(' ') && std::ranges::all_of(next, IsWordChar))
      out_.push_back({name, next, Place::kProse});
    return true;
  }

  // Sentences have colons too. This is a field if its name is an identifier or opens an item, or one word follows it.
  bool TakeAfterColon(std::string_view name, size_t start) {
    static const Pattern opens_item(R"((?:^|[,{|\t]|  )[ -]*$)");
    static const Pattern one_word(R"(^\S+(?:[,;)}]| \||\t|  | [\w.-]+(?:=|: )|$))");
    static const Pattern next_name(R"(^\S*:(?:\s|$))");
    // pdsh puts `host: ` before a line with a prefix of its own, and a usage error lists flags.
    static const Pattern other_start(R"(^(?:\[(?:[A-Z]\d{3,4} |\d{4}-\d\d-|rank\d)|--[a-z]))");
    static const Pattern figure(R"(^\d+\.\d+(?:e-?\d+)? )");
    if (next_name.Matches(text_.substr(start)) || other_start.Matches(text_.substr(start))) return false;
    const bool is_identifier = ContainsAny(name, {"_", "."}) || IsVariableName(name);
    if (!is_identifier && !opens_item.Matches(Preceding(name.data() - text_.data())) &&
        !one_word.Matches(text_.substr(start)))
      return false;
    // The words after a figure are its unit, or begin the next field's name.
    if (figure.Matches(text_.substr(start))) return Take(name, start, text_.find(' ', start), Place::kField);
    const bool is_variable = IsVariableName(name) && Contains(name, "_") && IsLetter(text_[start]);
    return Take(name, start, EndOfField(start), is_variable ? Place::kSetting : Place::kField);
  }

  const std::string_view text_;
  Values& out_;
  size_t at_ = 0;
};

}  // namespace

void FindFields(std::string_view text, Values& out) { FieldReader(text, out).Read(); }

}  // namespace paceline
