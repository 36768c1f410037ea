// What people say around their logs: a heading over a run, a timing, the link's rate, the backend.

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/people/run_description.h"
#include "importers/people/sentences.h"
#include "importers/registry.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

constexpr size_t kLongestHeadingBytes = 110;
constexpr size_t kLongestIntroductionBytes = 300;
enum Trigger { kRunName, kLinkRate, kGlooBackend, kLoneTiming };

bool EmitTiming(const Line& line, std::string_view description, const Quantity& speed) {
  line.Emit(RunLabel{.name = std::string(Trim(description)), .is_table_row = true, .is_sentence = true});
  line.Emit(speed, Basis::kStated);
  EmitRunDescription(line, description);
  line.Emit(RunLabel{});
  return true;
}

bool ReadLinkRate(const Line& line) {
  static const Pattern topic(R"((?i)iperf|bandwidth|ethernet|network|\blink|\bLAN\b|\bNICs?\b|switch|connected|GbE)");
  static const Pattern rate(R"((?i)\b\d+(?:\.\d+)? ?[MG](?:bits?(?:/s(?:ec)?)?|bps|(?-i:b)/s|bE)\b|\bgigabit\b)");
  const auto match = rate.Find(line.text);
  if (!match || !topic.Matches(line.text) || Contains(line.text, "://")) return false;
  line.Emit(Link{.bits_per_second = ParseBitsPerSecond((*match)[0]).value_or(1e9)}, Basis::kStated);
  return true;
}

// `4 GPUs: 35 min per epoch` is a row of a table with no header.
bool ReadTiming(const Line& line) {
  static const Pattern parts(R"(^[\s*#-]*(.{3,80}?)(?::\s| - | -> | => | takes? | took | gives? | = )(.+))");
  const auto match = parts.Find(line.text);
  if (!match || ContainsAny(Lower((*match)[1]), {"loss", "step ", "iter ", "epoch 0", "info"}) ||
      FindTimestamp(line.text.substr(0, 24)))
    return false;
  // Then the words before the figure are not all that describes its run.
  if (!ReadScale((*match)[2]).empty() && ReadScale((*match)[1]).empty()) return false;
  static const Pattern many(R"((?i)\b(?:\d\d+k?|[2-9]k?) (?:epochs|steps|iter))");
  if (many.Matches((*match)[1]) || IsHearsay(line.text) || CountTimings((*match)[2]) > 1) return false;
  std::optional<Quantity> speed = ReadSpeed((*match)[2]);
  const std::string_view figure = Trim((*match)[2], " .~");
  static const Pattern not_epoch(R"((?i)\b(?:steps?|iter(?:ation)?s?|(?:a|each|one|per) batch|forward|backward)\b)");
  if (!speed && !ParseNumber(figure) && !ReadScale((*match)[1]).empty() && !not_epoch.Matches((*match)[1])) {
    if (const auto seconds = ParseSeconds(figure); seconds > 0) speed = Quantity{Measure::kEpochSeconds, *seconds};
  }
  return speed && EmitTiming(line, (*match)[1], *speed);
}

// `2 GPUs`, `single node (DDP)`: nothing but a size and a remark.
bool IsBareHeading(std::string_view text) {
  static const Pattern heading(
      R"((?i)^(?:\d[.)] |[-*] )?(?:(?:with|on|for) )?(?:a )?\w+[ -]?(?:x ?)?(?:\w+\d\w* )?(?:gpu|node|machine|card)s?)"
      R"((?:[ ,x]+\d+ ?gpus?)?(?: training| log| run| ddp| output| results?)*(?: ?\([^()]{1,40}\))?$)");
  return heading.Matches(text) && !ReadScale(text).empty();
}

// `With 2 GPUs:`, `# before the upgrade`, `=== single GPU ===`.
bool ReadHeading(const Line& line) {
  std::string_view text = Trim(line.text);
  // Of a paragraph, only the last sentence introduces what follows.
  if (text.ends_with(':') && text.size() > kLongestHeadingBytes && text.size() < kLongestIntroductionBytes &&
      text.rfind(". ") != std::string_view::npos)
    text.remove_prefix(text.rfind(". ") + 2);
  const bool is_heading = text.ends_with(':') || StartsWithAny(text, {"# ", "## ", "### ", "==", "--- ", "**"});
  if (text.size() > kLongestHeadingBytes || Contains(text, "INFO") || text.starts_with("with torch") ||
      !(is_heading || IsBareHeading(text)))
    return false;
  const std::string_view name = Trim(text, " #=-*:");
  line.Emit(RunLabel{.name = std::string(name), .is_sentence = !ReadScale(name).empty()});
  EmitRunDescription(line, name);
  return true;
}

// `It crawls across two machines.`, which introduces the log below it.
bool ReadHostsOfLog(const Line& line) {
  static const Pattern sentence(R"((?i)^[A-Z][^?:]*\b(?:on|across|over) (\w+ (?:nodes|machines|hosts|servers))\.$)");
  static const Pattern other_size(
      R"((?i)\b(?:single|one|1)[ -](?:node|machine|host|server|gpu)|\b(?:not|if|when)\b|n't)");
  const std::string_view text = Trim(line.text);
  const std::vector<Quantity> scale = ReadScale(sentence.Capture(text));
  if (scale.empty() || IsHearsay(text) || other_size.Matches(text)) return false;
  line.Emit(scale[0], Basis::kStated);
  return true;
}

class ProseImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {
        R"((?i)(?:\d|single|dual|one|two|three|four|six|eight)[ -]?(?:gpu|node|machine|host|server|card)|\d ?[x*] ?(?:RTX|[AHVT]\d))"
        R"(|(?:\d|single|one|two|four|eight) (?:RTX|GTX|TITAN|[AHV][1-8]00|[1-5]0[89]0\b)|with(?:out)? (?:cpu )?offload)"
        R"(|torch ?[=v]*\d\.\d|^\W*(?:with|without|before|after) )",
        R"((?i)\d ?[MG]b(?:it|ps|/s|E)|gigabit)",
        R"((?i)(?:with|us(?:e|ed|ing)(?: the)?) (?:backend ['"`]?gloo|['"`]?gloo['"`]? backend))",
        "(?:step|iteration|epoch) (?:takes|took|needs) "};
  }
  bool IsFallback() const override { return true; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    bool found = false;
    for (const int trigger : triggered) {
      if (trigger == kRunName) found |= ReadRuns(line);
      if (trigger == kLinkRate) found |= ReadLinkRate(line);
      if (trigger == kLoneTiming && !found) found = ReadTimingUnderHeading(line);
      if (trigger == kGlooBackend) {
        found |= EmitOption(line, kBackend, "gloo", Basis::kStated);
        if (Contains(line.text, "GPU")) line.Emit(EventKind::kUsesGpu, Basis::kStated);
      }
    }
    return found ? "prose" : kNotMine;
  }

 private:
  bool ReadRuns(const Line& line) {
    const std::vector<TypedRun> runs = ReadSentences(line.text);
    if (runs.size() < 2 && ReadTiming(line)) return true;
    if (runs.size() < 2 && ReadHeading(line)) {
      heading_ = {line.origin.line, std::string(Trim(line.text, " #=-*:"))};
      return true;
    }
    for (const TypedRun& run : runs) {
      const Line own = line.Quoting(run.sentence);
      own.Emit(RunLabel{run.description, true, line.origin.line, true});
      own.Emit(run.speed, Basis::kStated);
      EmitRunDescription(own, run.description);
      own.Emit(RunLabel{});
    }
    return !runs.empty() || ReadHostsOfLog(line);
  }

  // The heading gives the condition that such a sentence lacks.
  bool ReadTimingUnderHeading(const Line& line) const {
    constexpr int64_t kFarthestLines = 2;
    if (heading_.second.empty() || line.origin.line - heading_.first > kFarthestLines || !ReadScale(line.text).empty())
      return false;
    const std::string sentence = heading_.second + " " + std::string(Before(line.text, ", of which"));
    const std::vector<TypedRun> runs = ReadSentences(sentence);
    return runs.size() == 1 && EmitTiming(line, heading_.second, runs[0].speed);
  }

  std::pair<int64_t, std::string> heading_;  // The latest, with its line.
};

}  // namespace

std::unique_ptr<Importer> MakeProseImporter() { return std::make_unique<ProseImporter>(); }

}  // namespace paceline
