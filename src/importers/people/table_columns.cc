#include "importers/people/table_columns.h"

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

// The name as lower-case words with a space on either side, and `/` spelt ` per `.
std::string Spaced(std::string_view name) {
  std::string spaced = " ";
  for (const char c : name) {
    if (IsLetter(c)) {
      spaced += ToLower(c);
      continue;
    }
    if (spaced.back() != ' ') spaced += ' ';
    if (c == '/') spaced += "per ";
  }
  return spaced.back() == ' ' ? spaced : spaced + ' ';
}

std::optional<double> UnitIn(std::string_view words) {
  for (const std::string_view word : Words(words)) {
    if (IsOneOf(word, {"hh", "hhh"})) return 3600;
    if (word == "mm") return 60;
    if (const std::optional<double> unit = word == "d" ? std::nullopt : SecondsPerUnit(word)) return unit;
  }
  return std::nullopt;
}

std::optional<Phase> PhaseIn(std::string_view words) {
  if (ContainsAny(words, {" data", " load"})) return Phase::kData;
  if (ContainsAny(words, {" forward", " fwd"}))
    return ContainsAny(words, {" backward", " bwd"}) ? Phase::kCompute : Phase::kForward;
  if (ContainsAny(words, {" backward", " bwd"})) return Phase::kBackward;
  if (ContainsAny(words, {" comm ", " comms ", " communication", "reduce ", " wait"})) return Phase::kCommunication;
  if (Contains(words, " comput")) return Phase::kCompute;
  if (ContainsAny(words, {" optimizer time", " optim "})) return Phase::kOptimizer;
  return std::nullopt;
}

std::optional<Measure> CountIn(std::string_view words) {
  const bool per_rank = ContainsAny(words, {"per gpu", "per device", "per rank", "per card", " local ", " micro "});
  if (Contains(words, " accum")) return Measure::kAccumulation;
  if (ContainsAny(words, {" steps ", " iters ", " iterations ", " batches "})) return Measure::kStepsPerEpoch;
  if (ContainsAny(words, {" batch", " bs ", " bsz "})) {
    if (ContainsAny(words, {" global ", " total ", " effective "})) return Measure::kGlobalBatch;
    return per_rank ? Measure::kRankBatch : Measure::kBatch;
  }
  if (Contains(words, " thread")) return Measure::kThreads;
  if (Contains(words, " workers ")) return Measure::kWorkers;
  if (Contains(words, " param") && !Contains(words, " unused")) return Measure::kParameters;
  if (per_rank) return std::nullopt;
  const bool names_hosts = ContainsAny(words, {"node", " host", " machine", " server", " instance"});
  if (ContainsAny(words, {"gpu", " world", " ranks ", "proc", " device", " cards "})) {
    return names_hosts && Contains(words, " per ") ? Measure::kRanksPerHost : Measure::kWorldSize;
  }
  return names_hosts ? std::optional(Measure::kHosts) : std::nullopt;
}

}  // namespace

Column ClassifyColumn(std::string_view name) {
  static const Pattern step_rate(R"( (?:its?|iters?|iterations|steps?|batch(?:es)?|updates) per (?:s|sec|second) )");
  static const Pattern sample_rate(R"([a-z] per (?:s|sec|second) | throughput | ips | fps | wps | sps )");
  static const Pattern of_step(R"( (?:it|iter|iteration|step|batch|update) )");
  const std::string words = Spaced(name);
  Column column{std::string(name)};
  const std::optional<double> unit = UnitIn(words);
  const bool names_time = unit || ContainsAny(words, {"time ", " elapsed ", " duration ", " latency ", " wall "});
  const bool time_per_seconds = words.ends_with(" time per s ");  // `Time /s` gives the unit.
  column.unit_seconds = unit.value_or(1);

  if (words == " " ||
      ContainsAny(words, {" speedup ",  " speed up ", " efficiency ", " scaling ",   " eta ",  " loss ", " acc ",
                          " accuracy ", " mem",       " util",        " timestamp ", " val ",  " eval ", " gb ",
                          " mb ",       "flop",       " mfu ",        " bandwidth ", " cost ", " price "})) {
    column.kind = Trim(name).empty() ? Column::kText : Column::kIgnored;
  } else if (IsOneOf(words, {" rank ", " gpu id ", " gpu index ", " rank id ", " global rank "})) {
    column.kind = Column::kRankIndex;
  } else if (IsOneOf(words, {" step ", " iter ", " iteration ", " global step "})) {
    column.kind = Column::kStepIndex;
  } else if (!time_per_seconds && step_rate.Matches(words)) {
    column.kind = Column::kStepRate;
  } else if (!time_per_seconds && (sample_rate.Matches(words) || words == " speed ")) {
    column.kind = Column::kSampleRate;
    column.per_rank = ContainsAny(words, {"per gpu", "per device", "per rank"});
  } else if (const std::optional<Phase> phase = PhaseIn(words);
             phase && !Contains(words, "dataset") && !Contains(words, "workers")) {
    column.kind = Column::kPhaseTime;
    column.phase = *phase;
  } else if (names_time || IsOneOf(words, {" epoch ", " per epoch ", " per step ", " total "})) {
    column.kind = Column::kTime;
    if (of_step.Matches(words)) column.measure = Measure::kStepSeconds;
    if (Contains(words, " epoch")) column.measure = Measure::kEpochSeconds;
  } else if ((column.measure = CountIn(words))) {
    column.kind = Column::kCount;
    column.says_count = Contains(name, "#") || ContainsAny(words, {"gpus ", " num", " count ", " world", " ranks ",
                                                                   "proc", " cards ", " devices "});
  }
  return column;
}

}  // namespace paceline
