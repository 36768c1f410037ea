// The values of a command, as a shell reads it or as Python prints its list of arguments.

#include <algorithm>

#include "base/credentials.h"
#include "base/pattern.h"
#include "base/text.h"
#include "report/redaction/quoting.h"
#include "report/redaction/values.h"

namespace paceline {
namespace {

constexpr size_t kLongestShortFlag = 4;  // `-ppn`

bool IsLowerName(std::string_view word) {
  static const Pattern name(R"(^-+[a-z][a-z_.-]*\d{0,2}(?:=|$))");
  return name.Matches(word);
}

bool IsFlag(std::string_view word) {
  const size_t dashes = word.find_first_not_of('-');
  return (dashes == 1 || dashes == 2) && IsLetter(word[dashes]);
}

// `NAME=`, or one of Hydra's `+a.b=`, `++a.b=`, `~a.b=` and `group@package=`.
bool IsAssignment(std::string_view word) {
  static const Pattern assignment(R"(^[+~]{0,2}[A-Za-z_][\w./@-]*=[^=])");
  return assignment.Matches(word);
}

class CommandReader {
 public:
  CommandReader(bool is_launch, Values& out) : is_launch_(is_launch), out_(out) {}

  void Read(std::string_view raw) {
    const std::string_view word = Unquoted(raw);
    if (word.empty() || word == "\\") return;
    if (IsOneOf(word, {"&&", "||", "|", "&", "--", ">", ">>", "<", "2>", "2>&1", "#"})) return Expect("");
    if (IsFlag(word) && !IsValueWithDash(word)) {
      ReadFlag(word);
    } else if (IsAssignment(word) && !(AwaitsValue() && IsCredentialName(flag_))) {
      ReadAssignment(word);
    } else if (is_launch_ && !has_script_ && IsScript(word)) {
      has_script_ = true;
      Expect("");
    } else {
      ReadBareWord(word);
    }
    // In a sentence, a flag's values end with the clause.
    if (!is_launch_ && !IsQuote(raw[0]) && (raw.ends_with('.') || raw.ends_with(')'))) Expect("");
  }

 private:
  void Expect(std::string_view flag) {
    flag_ = flag;
    values_ = 0;
  }
  bool AwaitsValue() const { return !flag_.empty() && values_ == 0; }
  // A launcher's flags take a few public words, such as `c10d` and `host`. A script's take anything.
  Place PlaceOfValue() const { return has_script_ ? Place::kSetting : Place::kField; }

  bool IsScript(std::string_view word) const {
    return !IsCredentialName(flag_) &&
           (word.ends_with(".py") ||
            (AwaitsValue() && flag_ == "m" && !Contains(word, "launch") && !word.ends_with(".run")));
  }

  bool IsValueWithDash(std::string_view word) const {
    if (!AwaitsValue()) return false;
    if (IsCredentialName(flag_)) return word[1] != '-' || !IsLowerName(word);
    static const Pattern with_number(R"(^-[A-Za-z]\d+$)");
    return word[1] != '-' && Before(word, "=").size() > kLongestShortFlag && !IsLowerName(word) &&
           !with_number.Matches(word);
  }

  void ReadFlag(std::string_view word) {
    const std::string_view flag = Before(word, "=");
    const std::string_view name = flag.substr(flag.find_first_not_of('-'));
    const bool is_short = word[1] != '-';
    if (is_short && name.size() > 1 && !(flag.size() <= kLongestShortFlag && IsLowerName(flag))) {
      // Only a list of words can tell `-hostfile` from `-pswordfish`.
      out_.push_back(IsLowerName(flag) ? Value{"", name, Place::kField}
                                       : Value{NameOf(name.substr(0, 1), word), word.substr(2), Place::kSetting});
      if (!IsLowerName(flag)) return Expect("");
    }
    // A quoted flag may have its value with it.
    if (const size_t space = flag.find_first_of(" \t"); space != std::string_view::npos) {
      out_.push_back({Before(name, " "), Trim(word.substr(space)), Place::kSetting});
      return Expect("");
    }
    Expect(name);
    if (flag.size() == word.size()) return;
    const std::string_view value = Unquoted(After(word, "="));
    // `--export=ALL,A=1,B=2` is read as fields.
    if (!IsOneOf(name, {"export", "env"}) || !Contains(value, "=")) ReadBareWord(value);
    if (!IsCredentialName(name)) Expect("");
  }

  void ReadAssignment(std::string_view word) {
    const std::string_view name = Trim(Before(word, "="), "+~");
    if (is_launch_ || AwaitsValue()) out_.push_back({name, Unquoted(After(word, "=")), Place::kSetting});
    Expect("");
  }

  void ReadBareWord(std::string_view word) {
    if (AwaitsValue()) {
      out_.push_back({NameOf(flag_, word), word, is_launch_ ? PlaceOfValue() : Place::kField});
    } else if (IsCredentialName(flag_)) {
      // An unquoted phrase; or else the program that follows.
      out_.push_back({flag_, word, has_script_ ? Place::kSetting : Place::kProse});
    } else if (is_launch_ || (!flag_.empty() && values_ < kMostValuesInProse)) {
      out_.push_back({"", word, Place::kField});
      // Such as `SOLVER.KEY 1234`.
      if (has_script_ && ContainsAny(word, {".", "_"}) && IsCredentialName(word)) return Expect(word);
    }
    ++values_;
  }

  // `-p` is a frequency to some programs and a password to others.
  static std::string_view NameOf(std::string_view flag, std::string_view value) {
    return flag == "p" && std::ranges::count_if(value, IsDigit) >= 4 ? "password" : flag;
  }

  static constexpr int kMostValuesInProse = 4;

  const bool is_launch_;
  Values& out_;
  bool has_script_ = false;
  std::string_view flag_;
  int values_ = 0;
};

}  // namespace

bool HasLaunchCommand(std::string_view text) {
  static const Pattern launch(
      R"((?:^|[\s/`>'"])(?:(?:python[\d.]*|torchrun|deepspeed|srun|sbatch|mpirun|mpiexec)['",]*\s+['"]?)"
      R"((?:[-$\\][^\s\d]|\\$|\S+\.(?:py|sh)|python|torchrun)|accelerate launch|docker run|\w\.sh\s+[\w-]|yolo \w|fairseq-train ))");
  return launch.Matches(text);
}

void FindInCommand(std::string_view text, Values& out) {
  const bool is_launch = HasLaunchCommand(text);
  CommandReader reader(is_launch, out);
  for (size_t start = 0; start < text.size(); ++start) {
    // The opening of `Command '['python', ...`.
    if (text.substr(start).starts_with("'['")) ++start;
    if (Contains(" \t\n,;[(`", text.substr(start, 1))) continue;
    // Quotes and brackets in a sentence hide no flag from this reading.
    const bool is_prose = !is_launch && text[start] != '-' && !IsQuote(text[start]);
    const size_t end = is_prose ? std::min(text.find_first_of(" \t\n[", start), text.size()) : EndOfWord(text, start);
    reader.Read(text.substr(start, end - start));
    start = end;
  }
}

}  // namespace paceline
