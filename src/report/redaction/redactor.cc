#include "report/redaction/redactor.h"

#include <algorithm>
#include <utility>

#include "base/credentials.h"
#include "base/pattern.h"
#include "base/printable.h"
#include "base/text.h"
#include "report/redaction/common_words.h"
#include "report/redaction/longest_key.h"
#include "report/redaction/random_words.h"

namespace paceline {
namespace {

// Shorter words and numbers occur by chance.
constexpr size_t kShortestSoughtWord = 4;
constexpr size_t kShortestSoughtValue = 6;
constexpr size_t kShortestCutText = 200;  // Quotes are cut at this length or later.

Vocabulary WithCommonWords(Vocabulary words) {
  words.Add(CommonWords());
  return words;
}

// Also a short list of numbers, a range, a version, a number with its unit, and a shell variable that is not expanded.
bool IsPlain(std::string_view value) {
  static const std::string number = R"([-+]?(?:\d{1,15}|\d{0,15}(?:\.\d+){1,3}|\d{1,3}(?:_\d{3})+)(?:e[-+]?\d{1,3})?)";
  static const Pattern plain("^(?:(?i:[\\[(]?" + number + "(?:(?:, ?|[:x/ ])" + number + ")*[\\])]?|" + number +
                             R"( ?(?:[kmgt]i?b?|[mun]?s|[bhd%])|\d{1,4}-\d{1,4}|true|false|yes|no|on|off|none|null))"
                             R"(|\$\{?[A-Z_]+\}?|\W{0,3})$)");
  return plain.Matches(value) && std::ranges::all_of(value, [](char c) { return c > 0; });
}

// A local part such as `+cu118` or `a0+git8f3c2d1` says which build it is.
bool IsVersion(std::string_view token) {
  static const Pattern version(
      R"(^v?\d+(?:\.\d+)+(?:\.?(?:a|b|rc|dev|post)\d+)*(?:\+(?:(?:cu|cuda|rocm|cpu|nv)[\d.]*|(?:git)?[\da-f]{7,10}\.?)+)?\.?$)");
  return version.Matches(token);
}

bool IsAmong(char c, std::string_view characters) { return characters.find(c) != std::string_view::npos; }

template <typename Predicate>
std::string_view Front(std::string_view text, Predicate is_part) {
  return text.substr(0, std::ranges::find_if_not(text, is_part) - text.begin());
}

// No sentence of ours has such a word by chance.
bool IsDistinctive(std::string_view word) {
  const bool has_both_cases = std::ranges::any_of(word.substr(1), IsUpper) && !std::ranges::all_of(word, IsUpper);
  return std::ranges::any_of(word, IsLetter) && (std::ranges::any_of(word, IsDigit) || has_both_cases);
}

std::string PercentDecoded(std::string_view text) {
  static const Pattern escape("^%[[:xdigit:]]{2}");
  std::string decoded;
  for (; !text.empty(); text.remove_prefix(1)) {
    const bool is_escape = text[0] == '%' && escape.Matches(text);
    decoded += is_escape ? static_cast<char>(std::stoi(std::string(text.substr(1, 2)), nullptr, 16)) : text[0];
    text.remove_prefix(is_escape ? 2 : 0);
  }
  return decoded;
}

}  // namespace

Redactor::Redactor(Vocabulary words, KnownSettings is_known)
    : words_(WithCommonWords(std::move(words))), is_known_(std::move(is_known)), names_(words_) {}

// It may also stay if the stand-ins of hosts, addresses, users and paths leave nothing of it.
bool Redactor::MayStay(const Value& value) {
  static const Pattern stand_ins(
      R"(^(?:(?:tcp|env)://)?(?:[\[\],:@]|\d{1,5}\b|[.-]\d|(?:host|user|path)-\d+|(?:2001:db8|fe80)::\w+|localhost|/dev/\w+)*$)");
  static const Pattern code(R"([\w.-]+\.py(?::\d+|$)|^[A-Z]+(?:_[A-Z]+\d?[A-Z]?)+$|\b0x[[:xdigit:]]{1,16}\b)");
  const auto& [name, text, place] = value;
  if (place == Place::kProse) return std::ranges::any_of(text, IsLetter) && words_.Covers(names_.Try(text));
  if (IsCredentialName(name)) return false;
  if (IsPlain(text) || IsVersion(text) || is_known_(name, text)) return true;
  const std::string hidden = names_.Try(text);
  const bool is_local = ContainsAny(text, {"localhost", "127.0.", "env://"}) || NameHider::IsCommonPath(text);
  if ((hidden != text || is_local) && stand_ins.Matches(hidden)) return true;
  if (place == Place::kSetting) return false;
  // Such a value has fields of its own, and a number among them may be a PIN.
  if (ContainsAny(text, {"=", ":"}) && IsCredentialName(code.ReplaceAll(hidden, ""))) return false;
  return words_.Covers(code.ReplaceAll(hidden, " "));
}

Values Redactor::ValuesIn(std::string_view text) const {
  static const Pattern cells(R"([^\s,;|]+)");
  Values values = FindValues(text);
  if (!rows_.contains(text)) return values;
  for (const Match& cell : cells.FindAll(text)) values.push_back({"", cell[0], Place::kField});
  return values;
}

void Redactor::AddQuote(std::string_view text) {
  if (text.empty() || !quotes_.emplace(text).second) return;
  quotes_.insert({ToUtf8(text), Printable(text)});
  LearnValues(text);
}

void Redactor::AddRow(std::string_view text) {
  rows_.emplace(text);
  AddQuote(text);
}

void Redactor::LearnValues(std::string_view text) {
  for (const Value& value : ValuesIn(text)) LearnValue(value);
}

void Redactor::LearnValue(const Value& value, bool may_be_quoted) {
  if (value.text.empty() || MayStay(value)) return;
  const bool is_credential = IsCredentialName(value.name) && value.place != Place::kProse;
  const std::string_view text = *masked_values_.emplace(value.text).first;
  LearnWords(text, text, is_credential);
  if (Contains(text, "%")) LearnWords(PercentDecoded(text), text, is_credential);
  // Its words alone may be too short or too common to look for.
  const bool is_unusual = text.size() >= kShortestSoughtValue && !std::ranges::all_of(text, IsAlphanumeric) &&
                          !IsPlain(text) && (is_credential || !words_.Covers(text));
  if (is_unusual || (may_be_quoted && (!words_.Covers(text) || masked_words_.contains(text)))) names_.AddSecret(text);
}

// Word by word, a value is found again even if it was cut, split, unquoted or put in lower case on its way.
void Redactor::LearnWords(std::string_view text, std::string_view value, bool is_credential) {
  while (!text.empty()) {
    const std::string_view word = Front(text, IsAlphanumeric);
    text.remove_prefix(std::max<size_t>(word.size(), 1));
    if (word.size() < kShortestSoughtWord) continue;
    const bool is_pin = is_credential && word.size() == value.size() && std::ranges::any_of(word, IsDigit);
    if (is_pin || !words_.Covers(word)) masked_words_.emplace(Lower(word), value);
  }
}

std::string Redactor::Mask(const Value& value) {
  const bool is_masked_elsewhere = masked_words_.contains(value.text) || HideWords(value.text, false) != value.text;
  return MayStay(value) && !is_masked_elsewhere ? std::string(value.text) : names_.SecretStandIn(value.text);
}

std::string Redactor::MaskName(std::string_view name) {
  static const Pattern form(R"(^[A-Za-z][\w. ()/@-]*$)");
  return form.Matches(name) ? HideWords(name, true) : names_.SecretStandIn(name);
}

// A key in base64 or a web token goes on over slashes and dots.
std::string Redactor::StandInForToken(std::string_view token) {
  if (IsVersion(token)) return "";
  for (std::string_view rest = token; !rest.empty();) {
    const std::string_view run = Front(rest, IsAlphanumeric);
    if (LooksRandom(run, words_)) {
      const auto masked = masked_words_.find(Lower(run));
      return names_.SecretStandIn(masked == masked_words_.end() ? token : masked->second);
    }
    rest.remove_prefix(std::max<size_t>(run.size(), 1));
  }
  return "";
}

std::string Redactor::HideWords(std::string_view text, bool is_quote) {
  std::string hidden;
  size_t plain_bytes = 0;  // Of the token at the front, which has been found not to be random.
  while (!text.empty()) {
    const std::string_view word = Front(text, IsAlphanumeric);
    std::string_view taken = text.substr(0, std::max<size_t>(word.size(), 1));
    std::string stand_in;
    if (is_quote && !word.empty() && plain_bytes == 0) {
      std::string_view token = Trim(Front(text, [](char c) { return IsAlphanumeric(c) || IsAmong(c, "_+/.-"); }), ".");
      // A frame keeps its file's name.
      if (!token.ends_with(".py")) stand_in = StandInForToken(token);
      stand_in.empty() ? void(plain_bytes = token.size()) : void(taken = token);
    }
    if (stand_in.empty() && word.size() >= kShortestSoughtWord && (is_quote || IsDistinctive(word))) {
      if (const auto masked = masked_words_.find(Lower(word)); masked != masked_words_.end())
        stand_in = names_.SecretStandIn(masked->second);
    }
    hidden += stand_in.empty() ? taken : stand_in;
    text.remove_prefix(taken.size());
    plain_bytes -= std::min(plain_bytes, taken.size());
  }
  return hidden;
}

std::string Redactor::HideQuote(std::string_view text) {
  std::vector<std::pair<size_t, size_t>> spans;
  for (const Value& value : ValuesIn(text)) {
    const size_t start = value.text.data() - text.data();
    if (!MayStay(value)) spans.emplace_back(start, start + value.text.size());
  }
  // The cut may have left the start of a masked word.
  const std::string last =
      Lower(text.substr(std::find_if_not(text.rbegin(), text.rend(), IsAlphanumeric).base() - text.begin()));
  if (text.size() >= kShortestCutText && !last.empty() && !words_.Covers(last)) {
    if (const auto next = masked_words_.lower_bound(last); next != masked_words_.end() && next->first.starts_with(last))
      spans.emplace_back(text.size() - last.size(), text.size());
  }
  std::ranges::sort(spans);
  std::string hidden;
  size_t done = 0;
  for (size_t i = 0; i < spans.size();) {
    auto [start, end] = spans[i];
    while (++i < spans.size() && spans[i].first <= end) end = std::max(end, spans[i].second);
    hidden += HideWords(names_.Hide(text.substr(done, start - done)), true);
    hidden += names_.SecretStandIn(text.substr(start, end - start));
    done = end;
  }
  return hidden + HideWords(names_.Hide(text.substr(done)), true);
}

std::string Redactor::Hide(std::string_view text) {
  std::string hidden;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const bool begins_word = at == 0 || !IsAlphanumeric(text[at - 1]);
    const auto quote =
        begins_word ? FindLongestKey(quotes_, text.substr(at), [](const auto&) { return true; }) : quotes_.end();
    if (quote == quotes_.end()) {
      ++at;
    } else if (names_.Trying([&] { return HideQuote(*quote) == names_.Hide(*quote); })) {
      // It has only names, which are better hidden together with what surrounds them.
      quotes_.erase(quote);
    } else {
      hidden += HideWords(names_.Hide(text.substr(done, at - done)), false);
      hidden += HideQuote(*quote);
      done = at += quote->size();
    }
  }
  return hidden + HideWords(names_.Hide(text.substr(done)), false);
}

}  // namespace paceline
