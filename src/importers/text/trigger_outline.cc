#include "importers/text/trigger_outline.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.h"

namespace paceline {
namespace {

using Literals = std::vector<std::string>;

// Descends through the syntax that triggers use, and copies it to `relaxed_` on the way.
class Outliner {
 public:
  explicit Outliner(std::string_view expression) : rest_(expression) {}

  TriggerOutline Outline() && {
    Literals literals = Alternatives();
    // With no literal and an expression that matches anything, the trigger itself is tried on every line.
    if (is_unknown_ || !rest_.empty()) return {};
    return {std::move(literals), std::move(relaxed_)};
  }

 private:
  // One thing that a quantifier may follow.
  struct Atom {
    std::optional<char> character;
    Literals literals;  // Of a group.
  };

  std::string_view Copy(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    relaxed_ += taken;
    rest_.remove_prefix(taken.size());
    return taken;
  }
  bool CopyIf(char next) { return rest_.starts_with(next) && !Copy(1).empty(); }

  Literals Alternatives() {
    Literals all;
    bool each_has_some = true;
    do {
      const Literals own = Sequence();
      each_has_some &= !own.empty();
      all.insert(all.end(), own.begin(), own.end());
    } while (CopyIf('|'));
    return each_has_some ? all : Literals();
  }

  Literals Sequence() {
    Literals best;
    std::string run;
    const auto consider = [&](Literals literals) {
      if (ShortestOf(literals) > ShortestOf(best)) best = std::move(literals);
    };
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      Atom atom = NextAtom();
      const std::string_view quantifier = Quantifier();
      const bool is_required = quantifier.empty() || quantifier[0] == '+';
      if (is_required && atom.character) run += *atom.character;
      if (!run.empty() && (!atom.character || !quantifier.empty())) consider({std::exchange(run, "")});
      if (is_required) consider(std::move(atom.literals));
    }
    consider({run});
    return best;
  }

  std::string_view Quantifier() {
    size_t size = StartsWithAny(rest_, {"*", "+", "?"}) ? 1 : 0;
    if (rest_.size() > 1 && rest_[0] == '{' && IsDigit(rest_[1])) {
      size = rest_.find_first_not_of("0123456789,", 1) + 1;
      is_unknown_ |= !rest_.substr(0, size).ends_with('}');
    }
    return Copy(size > 0 && rest_.substr(size).starts_with('?') ? size + 1 : size);
  }

  Atom NextAtom() {
    if (IsDigit(rest_[0])) {
      const char digit = rest_[0];
      rest_.remove_prefix(1);
      relaxed_ += R"(\d)";
      return {digit};
    }
    switch (const char first = Copy(1)[0]) {
      case '(': return {.literals = Group()};
      case '[': CharacterClass(); return {};
      case '\\': return {Escape()};
      case '.':
      case '^':
      case '$': return {};
      default: return {first};
    }
  }

  Literals Group() {
    if (CopyIf('?')) {
      Copy(rest_.find_first_not_of("ims-"));
      is_unknown_ |= !CopyIf(':') && !rest_.starts_with(')');
    }
    Literals literals = Alternatives();
    is_unknown_ |= !CopyIf(')');
    return literals;
  }

  std::optional<char> Escape() {
    const std::string_view escaped = Copy(1);
    if (!escaped.empty() && !IsWordChar(escaped[0])) return escaped[0];
    is_unknown_ |= !Contains("dDsSwWbBtnr", escaped);
    return std::nullopt;
  }

  void CharacterClass() {
    const bool is_negated = CopyIf('^');
    bool has_digit = false;
    char previous = '\0';
    CopyIf(']');
    while (!rest_.empty() && rest_[0] != ']') {
      const bool is_range = rest_[0] == '-' && previous != '\0' && !rest_.starts_with("-]");
      if (is_range) Copy(1);
      is_unknown_ |= rest_.starts_with("[:");
      char last = '\0';
      if (CopyIf('\\')) {
        last = Escape().value_or('\0');
        is_unknown_ |= is_range;
      } else if (!rest_.empty()) {
        last = Copy(1)[0];
      }
      has_digit |= IsDigit(last) || (is_range && previous <= '9' && last >= '0');
      previous = last;
    }
    // After a dash, one more member would be read as the end of a range.
    is_unknown_ |= has_digit && (is_negated || relaxed_.ends_with('-'));
    if (has_digit) relaxed_ += R"(\d)";
    is_unknown_ |= !CopyIf(']');
  }

  std::string_view rest_;
  std::string relaxed_;
  bool is_unknown_ = false;
};

}  // namespace

TriggerOutline OutlineOf(std::string_view expression) { return Outliner(expression).Outline(); }

size_t ShortestOf(const std::vector<std::string>& literals) {
  return literals.empty() ? 0 : std::ranges::min_element(literals, {}, &std::string::size)->size();
}

}  // namespace paceline
