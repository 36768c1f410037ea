#include "importers/people/sentences.h"

#include <algorithm>
#include <optional>

#include "base/pattern.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/people/run_description.h"
#include "importers/text/timestamp.h"

// A sentence is cut into clauses, which are gathered until they hold a timing and a condition: a size, a version or a
// switch. A clause may leave out the unit or the noun of an earlier one, as `2.05 on two` does.

namespace paceline {
namespace {

constexpr size_t kLongestParagraphBytes = 2000;
constexpr double kWidestRange = 0.3;  // The middle of `5-6 s` stands for it, and that of `2-9 s` does not.

constexpr std::string_view kNumber = R"(\d+(?:,\d{3})*(?:\.\d+)?)";
constexpr std::string_view kTimeUnit = "(?:ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)";
constexpr std::string_view kCount = R"((?:\d{1,3}|one|two|three|four|five|six|seven|eight))";

// With NUM, UNIT and COUNT for the expressions above.
Pattern Grammar(std::string expression) {
  for (const auto& [name, text] :
       {std::pair("NUM", kNumber), std::pair("UNIT", kTimeUnit), std::pair("COUNT", kCount)}) {
    for (size_t at = 0; (at = expression.find(name, at)) != std::string::npos;)
      expression.replace(at, std::string_view(name).size(), text);
  }
  return Pattern("(?i)" + expression);
}

struct Clause {
  std::string words;  // Without its timings.
  std::vector<Quantity> timings;
};

// `3 s/it`, `812 images per second`, `1h 5m an epoch`, `50 s for 100 steps`.
const Pattern& Rate() {
  static const Pattern rate = Grammar(
      R"((?:^|[^\w.:])((?:NUM ?(?:h|hours?|m|mins?|minutes?) ?)?(?:NUM|\d+:\d\d(?::\d\d)?))( ?([a-z]*)(?: ?/ ?| per | an? | each | every | for (?:one |each |an? )?))"
      R"((?:(\d+) )?(?:training |train )?([a-z]+))\b)");
  return rate;
}

std::optional<Quantity> SpeedOf(const Match& match) {
  std::string below = Lower(match[5]);
  if (IsOneOf(below, {"steps", "iterations", "iters", "epochs"})) below.pop_back();
  if (below == "batches") below = "batch";
  if (match[3].empty() && !Contains(match[1], ":")) return std::nullopt;
  std::optional<Quantity> speed = ReadSpeed(Lower(match.Text(1) + " " + match.Text(3)) + "/" + below);
  if (!speed || match[4].empty()) return speed;
  if (!(match.Number(4) > 0) || !SecondsPerUnit(match[3])) return std::nullopt;
  speed->value /= *match.Number(4);
  return speed;
}

std::string WithoutRanges(std::string text) {
  static const Pattern range =
      Grammar(R"((?:^|[^\w.-])(from )?(NUM) ?UNIT?(?: ?[-~] ?| to | or )(NUM) ?(?:UNIT\b|its?\b))");
  for (size_t at = 0; const auto match = range.Find(std::string_view(text).substr(at));) {
    const double low = match->Number(2).value_or(0);
    const double high = match->Number(3).value_or(0);
    const size_t start = (*match)[2].data() - text.data();
    const size_t end = (*match)[3].data() + (*match)[3].size() - text.data();
    // A figure that is no number is never read.
    const std::string middle =
        (*match)[1].empty() && Near(low, high, kWidestRange) ? FormatNumber((low + high) / 2) : "?";
    text.replace(start, end - start, middle);
    at = start + middle.size();
  }
  return text;
}

// What `takes 21 seconds` is of, where the sentence names only one of the two.
std::string_view SubjectOf(std::string_view sentence) {
  static const Pattern epoch(R"((?i)\b(?:an|each|one|1|per|every|the|single) (?:training )?epoch\b|\bepoch time)");
  static const Pattern step(
      R"((?i)\b(?:an?|each|one|1|per|every|the|single) (?:training )?(?:step|iter(?:ation)?)\b|\b(?:step|iteration) time)");
  static const Pattern other(R"((?i)\b(?:epochs|steps|iterations|total|whole|entire|first|eta|epoch step)\b)");
  if (other.Matches(sentence) || (epoch.Matches(sentence) && step.Matches(sentence))) return "?";
  return epoch.Matches(sentence) ? "epoch" : step.Matches(sentence) ? "step" : "";
}

bool HasCondition(std::string_view words) {
  static const Pattern setting(R"((?i)torch[ =v-]*\d+\.\d|\bwith(?:out)? (?:cpu )?(?:offload|sync_?b|amp\b|it\b))");
  return !ReadScale(words).empty() || setting.Matches(words);
}

// Two counts of one kind leave open which was timed.
bool HasOneSize(std::string_view words) {
  static const Pattern gpus = Grammar(R"(\b(?:COUNT|single)[ -]?(?:gpu|card)s?\b)");
  static const Pattern hosts = Grammar(R"(\b(?:COUNT|single)[ -]?(?:node|machine|host|server)s?\b)");
  static const Pattern choice = Grammar(R"(\bCOUNT(?: or |-|/)COUNT ?(?:gpu|card|node))");
  return gpus.FindAll(words).size() < 2 && hosts.FindAll(words).size() < 2 && !choice.Matches(words);
}

class Paragraph {
 public:
  void Read(std::string_view sentence, std::vector<TypedRun>& runs) {
    static const Pattern to_figure(R"( to (?:about |around |only |~)?(\d))");
    static const Pattern joint(
        R"((?i)[,;]?\s(?:and|but|while|whereas|vs\.?|versus|compared (?:to|with)|than|against|->|=>)\s|, |; | \(|\))");
    if (const std::string_view subject = SubjectOf(sentence); !subject.empty()) subject_ = subject;
    const std::string cut = joint.ReplaceAll(to_figure.ReplaceAll(WithoutRanges(std::string(sentence)), ", \\1"), "\n");
    std::vector<Clause> groups(1);
    for (const std::string_view words : Split(cut, "\n")) Gather(ReadClause(std::string(words)), groups);
    // `I run it on 4 GPUs. Each epoch takes 2 hours.`
    if (!groups[0].timings.empty() && !HasCondition(groups[0].words)) groups[0].words += condition_before_;
    const bool sets_scene = groups.size() == 1 && groups[0].timings.empty() && !Contains(sentence, "?");
    condition_before_ = sets_scene ? groups[0].words : "";
    Close(sentence, groups, runs);
  }

 private:
  static bool IsWhole(const Clause& group) { return !group.timings.empty() && HasCondition(group.words); }

  static void Gather(Clause clause, std::vector<Clause>& groups) {
    static const Pattern addition(R"((?i)\beach\b|per node|/node|^(?:batch|bs)\b)");
    const bool adds = clause.timings.empty() && (addition.Matches(clause.words) || clause.words.empty());
    if (IsWhole(groups.back()) && !adds) groups.emplace_back();
    Clause& group = groups.back();
    group.words += " " + clause.words;
    group.timings.insert(group.timings.end(), clause.timings.begin(), clause.timings.end());
  }

  static void Close(std::string_view sentence, std::vector<Clause>& groups, std::vector<TypedRun>& runs) {
    if (groups.back().timings.empty()) groups.pop_back();
    const auto is_clear = [](const Clause& group) {
      const auto of_first_kind = [&](const Quantity& timing) { return timing.measure == group.timings[0].measure; };
      return IsWhole(group) && std::ranges::count_if(group.timings, of_first_kind) == 1 && HasOneSize(group.words);
    };
    if (!std::ranges::all_of(groups, is_clear)) return;
    for (const Clause& group : groups) {
      if (!IsHearsay(group.words)) runs.push_back({sentence, std::string(Trim(group.words)), group.timings[0]});
    }
  }

  Clause ReadClause(std::string words) {
    static const Pattern noun = Grammar(R"(\b(?:COUNT|single)[ -]?(gpu|card|node|machine|host|server))");
    static const Pattern bare_count =
        Grammar(R"(\b((?:on|with|using|use|for) COUNT)(?: of them)?($|[.!:]$|:? (?:it|I|we)\b|: ))");
    static const Pattern bare_figure = Grammar(
        R"((?:^|\b(?:is|was|get|got|gives|takes|at|only|about|around) |: |~)(NUM)(?: (?:on|with|using|for) |[.!]?$))");
    static const Pattern duration = Grammar(R"((?:^|[^\w.])(NUM ?UNIT)($|[^\w/]))");
    if (const std::string_view own = noun.Capture(words); !own.empty()) {
      noun_ = own;
    } else if (!ReadScale(words).empty()) {
      noun_ = "gpu";
    } else if (!noun_.empty()) {
      words = bare_count.ReplaceAll(words, "\\1 " + noun_ + "s\\2");
    }
    if (CountTimings(words) == 0) {
      const std::string_view per = !last_unit_per_.empty() ? std::string_view(last_unit_per_) : subject_;
      const auto append = [&](std::string_view figure, const std::string& unit) {
        words.insert(figure.data() + figure.size() - words.data(), unit);
      };
      if (const std::vector<Match> times = duration.FindAll(words);
          times.size() == 1 && !per.empty() && subject_ != "?") {
        append(times[0][1], "/" + std::string(per));
      } else if (const auto figure = bare_figure.Find(words); figure && times.empty() && HasCondition(words)) {
        append((*figure)[1], last_unit_);
      }
    }
    Clause clause{words};
    const std::vector<Match> rates = Rate().FindAll(words);
    for (auto match = rates.rbegin(); match != rates.rend(); ++match) {
      const std::optional<Quantity> speed = SpeedOf(*match);
      if (!speed) continue;
      clause.timings.insert(clause.timings.begin(), *speed);
      clause.words.erase((*match)[1].data() - words.data(), (*match)[1].size() + (*match)[2].size());
      last_unit_ = match->Text(2);
      last_unit_per_ = SecondsPerUnit((*match)[3]) && (*match)[4].empty() ? match->Text(5) : "";
    }
    return clause;
  }

  std::string noun_;           // `gpu` or `node`.
  std::string last_unit_;      // ` s/it`
  std::string last_unit_per_;  // `it`, if that was a time.
  std::string_view subject_;
  std::string condition_before_;
};

bool IsLogLine(std::string_view text) {
  static const Pattern marks(
      R"((?i)[{|]|\b(?:loss|lr)\b\W{0,3}\d|(?-i:INFO)|\b(?:step|iter|epoch|rank)[ =:\[]*\d+(?:/\d|\]|:|,))");
  return marks.Matches(text) || FindTimestamp(text.substr(0, 24));
}

}  // namespace

bool IsHearsay(std::string_view text) {
  static const Pattern doubt(
      R"((?i)\b(?:expect\w*|should|would|suppos\w+|hop(?:e|ed|ing)|want\w*|paper|readme|claim\w*|ideal\w*|theor\w+)"
      R"(|inference|validation|eval\w*|loading|per (?:gpu|card|device))\b|/gpu\b)");
  return doubt.Matches(text);
}

int CountTimings(std::string_view text) {
  std::optional<Measure> first;
  int count = 0;
  for (const Match& match : Rate().FindAll(text)) {
    const std::optional<Quantity> speed = SpeedOf(match);
    if (speed && !first) first = speed->measure;
    count += speed && speed->measure == first;
  }
  return count;
}

std::vector<TypedRun> ReadSentences(std::string_view text) {
  static const Pattern has_time = Grammar(R"(\d ?(?:UNIT\b|[a-z]+ ?/ ?[a-z]|[a-z]+ per )|\d:\d\d)");
  static const Pattern end(R"((?:[^s]|[^v]s)[.!?]+ )");
  if (text.size() > kLongestParagraphBytes || !has_time.Matches(text) || IsLogLine(text)) return {};
  std::vector<TypedRun> runs;
  Paragraph paragraph;
  while (!text.empty()) {
    const std::optional<Match> stop = end.Find(text);
    const std::string_view rest = stop ? stop->rest : std::string_view();
    paragraph.Read(Trim(text.substr(0, text.size() - rest.size())), runs);
    text = rest;
  }
  return runs;
}

}  // namespace paceline
