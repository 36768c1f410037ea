// The lines of a home-made training loop, as words and numbers or as JSON: `step=10 data_time=0.1 time=0.5s`.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/pattern.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/progress/labelled_numbers.h"
#include "importers/registry.h"
#include "importers/text/timestamp.h"
#include "importers/trainers/validation_window.h"

namespace paceline {
namespace {

constexpr uint32_t kPhaseWords =
    kMeansData | kMeansForward | kMeansBackward | kMeansCompute | kMeansCommunication | kMeansOptimizer | kMeansWait;
constexpr uint32_t kTrainingWords =
    kMeansLoss | kMeansEpoch | kMeansTraining | kMeansBackward | kMeansOptimizer | kMeansCommunication;
constexpr double kMostStepsInEpoch = 40000;  // Beyond it, a count with no name is more likely of samples.
constexpr double kEarliestUnixTime = 1e9;

std::optional<Phase> PhaseOf(uint32_t label) {
  if (label & kMeansData) return Phase::kData;
  if ((label & kMeansForward) && (label & kMeansBackward)) return Phase::kCompute;
  if (label & kMeansForward) return Phase::kForward;
  if (label & kMeansBackward) return Phase::kBackward;
  if (label & (kMeansCommunication | kMeansWait)) return Phase::kCommunication;
  if (label & kMeansCompute) return Phase::kCompute;
  if (label & kMeansOptimizer) return Phase::kOptimizer;
  return std::nullopt;
}

// Whether many words follow one another with only spaces between them.
bool HasSentence(std::string_view text) {
  constexpr int kFewestWords = 10;
  int words = 0;
  for (char before = ' '; const char c : text) {
    if (c != ' ' && c != '\'' && !IsLetter(c)) words = 0;
    if (before == ' ' && IsLetter(c) && ++words == kFewestWords) return true;
    before = c;
  }
  return false;
}

// What the lines so far have shown.
struct History {
  bool shows_training = false;
  ValidationWindow validation;
};

class LoopLine {
 public:
  LoopLine(const Line& line, History& history) : line_(line), history_(history) {}

  bool Read() {
    LabelledNumbers numbers(line_.text);
    bool follows_epoch = false;
    std::optional<double> bracketed;
    for (LabelledNumber number; numbers.Next(number);) {
      // `val_loss` after the counter is an extra figure of a training line; `Val` before it is another loop.
      if (!figures_.step && !global_step_ && (numbers.seen() & kMeansEvaluation) && !has_time()) return false;
      if ((follows_epoch || bracketed) && number.label == 0 && number.total && number.closes_bracket) {
        number.last_word = number.label = kMeansStep;  // `Epoch [1][50/391]`, `TRAIN [1][50/391]`
        if (!figures_.epoch) figures_.epoch = bracketed;
        may_count_samples_ = number.total > kMostStepsInEpoch;
      }
      if (number.total && (number.last_word & kMeansSteps)) number.last_word |= kMeansStep;
      if ((number.label & kMeansCost) &&
          (!number.unit.empty() || (number.label & (kMeansTime | kMeansStep | kMeansEpoch | kPhaseWords)))) {
        number.label |= kMeansTime;
        if (number.last_word & kMeansCost) number.last_word |= kMeansTime;
      }
      follows_epoch = (number.last_word & kMeansEpoch) != 0;
      const bool is_bracketed = (number.last_word & kMeansTraining) && number.closes_bracket && !number.total;
      bracketed = is_bracketed ? std::optional(number.value) : std::nullopt;
      has_training_loss_ |= (number.label & (kMeansLoss | kMeansEvaluation)) == kMeansLoss;
      // `step 500 | val_loss 2.3 | time 12s` times the evaluation, and `step 500: saved in 12s` the checkpoint.
      const bool times_other_work = (numbers.seen() & (kMeansEvaluation | kMeansCheckpoint)) && !has_training_loss_ &&
                                    !(numbers.seen() & kMeansTraining) && !(number.label & kMeansElapsed);
      counts_roughly_ |= (number.last_word & kMeansStep) && IsOneOf(number.unit, {"K", "M"});
      if (number.label & kMeansEta) ReadEta(number);
      if ((number.label & (kMeansSomethingElse | kMeansCheckpoint)) || (!times_other_work && ReadRate(number)))
        continue;
      if (!ReadCounter(number) && !times_other_work) ReadTime(number);
    }
    if ((numbers.seen() & kMeansCheckpoint) && !has_training_loss_ && !has_time()) return false;
    if (figures_.step && !figures_.epoch && (numbers.seen() & kMeansEpoch)) ReadListedCounters();
    history_.shows_training |= (numbers.seen() & kTrainingWords) != 0;
    if (figures_.step && !has_training_loss_ && (HasSentence(line_.text) || CountsBareBatches())) return false;
    return (has_training_loss_ || !ListsSettings()) && Emit(numbers.seen());
  }

 private:
  bool has_time() const { return plain_time_ || figures_.seconds[Phase::kStep] || figures_.epoch_seconds; }

  // `batch=16, dt=0.01, resume=False`
  bool ListsSettings() const { return ContainsAny(line_.text, {"Namespace(", "=False", "=True", ": False", ": True"}); }

  // Inference and preprocessing go through batches too.
  bool CountsBareBatches() const {
    static const Pattern batch(R"((?i)batch)");
    static const Pattern step(R"((?i)step|iter|update)");
    return !history_.shows_training && batch.Matches(line_.text) && !step.Matches(line_.text);
  }

  // `Epoch and step: 3 200` names both counts before it gives them.
  void ReadListedCounters() {
    static const Pattern listed(
        R"((?i)epoch(?: and | & |, ?|/| )(?:step|iter|batch)[a-z]*[ :=(\[]+(\d+),? +(\d+)(?:[ ,)\]]|$))");
    if (const auto match = listed.Find(line_.text)) {
      figures_.epoch = match->Number(1);
      figures_.step = match->Number(2);
    }
  }

  // `Step 2: Cleaning the data`
  bool NumbersAStage() const {
    constexpr double kMostStages = 12;
    static const Pattern stage(R"((?:Step|STEP) \d+(?:/\d+)?\W* [^\d\s]\S+ [^\d\s])");
    return figures_.step <= kMostStages && !(figures_.total > kMostStages) && stage.Matches(line_.text);
  }

  // `iteration 2 step 18/82` calls an epoch an iteration.
  bool IterationHoldsSteps() const {
    static const Pattern nested(R"((?i)iter\w*\W{1,3}\d+\W{1,3}step\W{1,3}\d+/\d)");
    return nested.Matches(line_.text);
  }

  void ReadEta(const LabelledNumber& number) {
    const std::optional<double> unit = number.unit.empty() ? std::nullopt : SecondsPerUnit(number.unit);
    // `1h 5m` and `1 day, 2:03:04` are more than one number.
    if ((number.last_word & kMeansEta) && unit == 1) figures_.eta_seconds = number.value;
  }

  // pandas writes a column with gaps as floats: `"step": 10.0`.
  bool IsCounterAsFloat(const LabelledNumber& number) const {
    return !(number.label & ~(kMeansStep | kMeansGlobal)) && number.value == std::floor(number.value) &&
           !figures_.step && Contains(line_.text, "{\"");
  }

  bool ReadCounter(const LabelledNumber& number) {
    if (!number.unit.empty() || (number.label & kMeansPer) || (number.last_word & kMeansTime)) return false;
    if (number.last_word & kMeansEpoch) {
      if (!figures_.epoch && number.is_whole) figures_.epoch = number.value;
    } else if (number.is_whole && (number.last_word & kMeansRank)) {
      rank_ = ToInt(number.value);
    } else if ((number.is_whole || IsCounterAsFloat(number)) && (number.last_word & kMeansStep) &&
               !(number.label & kMeansTotal)) {
      const bool is_global = (number.label & (kMeansGlobal | kMeansOptimizer)) != 0;
      if (is_global && !global_step_) std::tie(global_step_, global_total_) = std::pair(number.value, number.total);
      if (!is_global && figures_.step && !figures_.total && !figures_.epoch && number.total && IterationHoldsSteps())
        figures_.epoch = std::exchange(figures_.step, {});
      if (!is_global && !figures_.step) std::tie(figures_.step, figures_.total) = std::pair(number.value, number.total);
    } else {
      return false;
    }
    return true;
  }

  // `2.3 it/s`, `45 ms/step`, `812 img/s`, `samples_per_sec=812`, `it/s: 2.3`.
  bool ReadRate(const LabelledNumber& number) {
    const bool has_rate_unit = Contains(number.unit, "/");
    const uint32_t above = has_rate_unit ? MeaningOf(Before(number.unit, "/")) : number.label;
    const uint32_t below = has_rate_unit ? MeaningOf(After(number.unit, "/")) : number.last_word;
    if (!has_rate_unit && !(number.label & (kMeansPer | kMeansThroughput))) return false;
    if (!(number.value > 0) || (number.label & kPhaseWords)) return false;
    if (((below & kMeansSeconds) && (above & kMeansSamples)) || (number.unit.empty() && (below & kMeansThroughput))) {
      figures_.samples_per_second = number.value;
    } else if ((below & kMeansSeconds) && (above & kMeansStep) && !(number.label & kMeansTime & ~below) &&
               !(above & kMeansTime && has_rate_unit)) {
      if (!has_rate_unit && !Contains(Lower(line_.text), "/s") && !Contains(line_.text, "per_s")) return false;
      figures_.seconds[Phase::kStep] = 1 / number.value;
      figures_.rounding_seconds = number.rounding / number.value / number.value;
    } else if (has_rate_unit && (above & kMeansTime) && (below & (kMeansStep | kMeansEpoch))) {
      const double seconds = number.value * SecondsPerUnit(Before(number.unit, "/")).value_or(1);
      ((below & kMeansStep) ? figures_.seconds[Phase::kStep] : figures_.epoch_seconds) = seconds;
    } else {
      return has_rate_unit || ((below & kMeansSeconds) && !(number.label & kMeansStep));
    }
    return true;
  }

  void ReadTime(const LabelledNumber& number) {
    const std::optional<double> unit = number.unit.empty() ? std::nullopt : SecondsPerUnit(Before(number.unit, "/"));
    if ((!number.unit.empty() && !unit) || (number.total && number.is_whole)) return;
    constexpr uint32_t kNamesATime = kMeansTime | kPhaseWords | kMeansElapsed | kMeansStep | kMeansTotal | kMeansEpoch;
    if (!(number.last_word & kNamesATime) || (number.label & (kMeansLoss | kMeansEvaluation))) return;
    if (number.is_whole && !unit && !(number.label & (kMeansTime | kMeansElapsed))) return;
    const double scale = unit.value_or((number.label & kMeansMilliseconds) ? 1e-3 : 1);
    const double seconds = number.mean.value_or(number.value) * scale;
    const bool names_step = (number.label & kMeansStep) != 0;

    if (const std::optional<Phase> phase = PhaseOf(number.label)) {
      figures_.seconds[*phase] = seconds;
      ++phases_;
    } else if (seconds > kEarliestUnixTime || ((number.label & kMeansElapsed) && !names_step)) {
      figures_.clock_seconds = seconds;
    } else if (number.label & kMeansEpoch) {
      figures_.epoch_seconds = seconds;
    } else {
      std::optional<double>& slot = names_step ? figures_.seconds[Phase::kStep] : plain_time_;
      plain_times_ += !names_step && !(number.label & kMeansTotal) && (number.last_word & kMeansTime);
      if (!names_step && !(number.label & kMeansTotal)) longest_plain_time_ = std::max(longest_plain_time_, seconds);
      if (slot) return;
      slot = seconds;
      if (!names_step) is_bare_total_ = !unit && !(number.label & kMeansTime);
      is_running_mean_ = number.mean.has_value();
      if (names_step || !figures_.seconds[Phase::kStep]) figures_.rounding_seconds = number.rounding * scale;
      states_step_time_ |= names_step && unit && (number.label & kMeansTime);
    }
  }

  void FindClock() {
    std::optional<double>& step_seconds = figures_.seconds[Phase::kStep];
    std::optional<double> timestamp = FindTimestamp(line_.text);
    if (!timestamp) timestamp = line_.clock_seconds;
    // `train_time:42750ms step_avg:240ms`
    if (!figures_.clock_seconds && step_seconds && plain_time_ && figures_.step > 2 &&
        Near(*plain_time_, *step_seconds * *figures_.step, 0.2))
      figures_.clock_seconds = plain_time_;
    // `elapsed` may be a duration too, and a timestamp with a date is surely a clock.
    if (!figures_.clock_seconds || timestamp > kEarliestUnixTime) figures_.clock_seconds = timestamp;
  }

  bool Emit(uint32_t words) {
    Progress progress{.series = "loop", .statistic = is_running_mean_ ? Statistic::kRunningMean : Statistic::kRecent};
    if (figures_.step) {
      figures_.optimizer_step = global_step_;
    } else {
      std::tie(figures_.step, figures_.total) = std::pair(global_step_, global_total_);
    }
    if (is_bare_total_ && phases_ == 0) plain_time_.reset();
    // Among `a_time`, `b_time` and `c_time`, nothing marks the first as the whole step.
    if (plain_times_ > 2 && plain_time_ < longest_plain_time_ / 2) plain_time_.reset();
    progress.counts_whole_run = !figures_.epoch && !figures_.optimizer_step;
    std::optional<double>& step_seconds = figures_.seconds[Phase::kStep];
    if (!figures_.step && figures_.epoch && !step_seconds && !counts_roughly_) {
      if (!figures_.epoch_seconds) figures_.epoch_seconds = plain_time_;
      if (!figures_.epoch_seconds && !figures_.samples_per_second) return false;
      progress.series = "epochs";
    } else {
      FindClock();
      if (!step_seconds && (figures_.step || phases_ > 0)) step_seconds = plain_time_;
      const bool is_timed = step_seconds || figures_.samples_per_second || phases_ > 0;
      if (!is_timed && may_count_samples_) figures_.clock_seconds = figures_.eta_seconds = std::nullopt;
      if (!is_timed && !figures_.epoch && !(words & kMeansLoss) && NumbersAStage()) return false;
      const bool is_step =
          figures_.step && (is_timed || figures_.clock_seconds || figures_.eta_seconds || (words & kMeansLoss));
      if (!is_step && phases_ < 2 && !(step_seconds && (phases_ > 0 || (words & (kMeansLoss | kMeansRank))))) {
        if (!states_step_time_ || figures_.step) return false;
        progress = {.series = "step time", .statistic = Statistic::kSummary};  // `Mean step time: 2.5 s`
      }
    }
    if (history_.validation.Covers(figures_)) return true;
    progress.figures = figures_;
    if (rank_ >= 0) {
      line_.ForRank(rank_).Emit(progress);
    } else {
      line_.Emit(progress);
    }
    return true;
  }

  const Line& line_;
  History& history_;
  ProgressFigures figures_;
  std::optional<double> global_step_;
  std::optional<double> global_total_;
  std::optional<double> plain_time_;  // Called only `time`: of a step, or of an epoch if the line counts no steps.
  bool is_running_mean_ = false;
  bool is_bare_total_ = false;  // With no parts of a step beside it, `total 15.1` sums the losses.
  bool may_count_samples_ = false;
  bool has_training_loss_ = false;
  bool counts_roughly_ = false;  // `step:12K` is no use as a count, but the line is of a step.
  bool states_step_time_ = false;
  double longest_plain_time_ = 0;
  int plain_times_ = 0;
  int phases_ = 0;
  int rank_ = -1;
};

std::string_view ReadRecord(const Line& line, History& history) {
  const bool is_json = Contains(line.text, "{\"");
  if (is_json) {
    if (ContainsAny(line.text, {"\"val", "\"test", ": \"eval"}) && !Contains(line.text, "\"train")) return "json-lines";
    // mmengine marks its validation rows only by what they lack.
    if (Contains(line.text, "\"data_time\"") && !ContainsAny(line.text, {"iter\"", "loss"})) {
      history.validation.Open();
      return "json-lines";
    }
  }
  if (!LoopLine(line, history).Read()) return kNotMine;
  if (const std::string_view host = After(line.text, "host="); !host.empty() && line.origin.scope.rank >= 0) {
    Line located = line;
    located.origin.scope.host = Trim(Before(host, " "), ",;");
    located.Emit(Member{});
  }
  return is_json ? "json-lines" : "training-loop";
}

// Also takes the records of a JSON array, whether it is one line or has a line for each key.
class LoopImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {
        R"((?i)(?:steps?|iters?|iterations?|\bit|batch|_idx|epoch|update|time|_ms|forward|fwd|data)["']?[ =:#\[]+["']?\d)",
        R"(^\s+"[\w/]+": ?\d)", R"(^\s+\},?$)"};
  }
  bool IsFallback() const override { return true; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (triggered.back() == kObjectEnd) return ReadObject();
    if (triggered.back() == kObjectKey) AddKey(line);
    if (triggered[0] != kFigure) return kNotMine;
    if (!Trim(line.text).starts_with("[{\"")) return ReadRecord(line, history_);
    std::string_view format = kNotMine;
    for (std::string_view rest = line.text; !rest.empty(); rest = After(rest, "},")) {
      Line record = line.Quoting(Trim(Before(rest, "},")));
      record.text = record.origin.text;
      if (const std::string_view own = ReadRecord(record, history_); own != kNotMine) format = own;
    }
    return format;
  }

 private:
  enum Trigger { kFigure, kObjectKey, kObjectEnd };
  static constexpr size_t kLongestObjectBytes = 2000;

  void AddKey(const Line& line) {
    lost_keys_ = object_.size() >= kLongestObjectBytes;
    if (!lost_keys_) object_.append(Trim(line.text)) += ' ';
    if (StartsWithAny(Trim(line.text), {"\"step\"", "\"iter\"", "\"iteration\"", "\"global_step\""}))
      counter_ = KeptLine(line);
  }

  std::string_view ReadObject() {
    const std::string text = "{" + std::exchange(object_, {});
    const KeptLine counter = std::exchange(counter_, {});
    const bool lost_keys = std::exchange(lost_keys_, false);
    if (counter.empty()) return kNotMine;
    Line record = *counter;
    if (lost_keys) record.limits->Note("a step's JSON object of", kLongestObjectBytes, "bytes");
    record.text = text;
    return ReadRecord(record, history_);
  }

  std::string object_;
  KeptLine counter_;
  bool lost_keys_ = false;
  History history_;
};

}  // namespace

std::unique_ptr<Importer> MakeLoopImporter() { return std::make_unique<LoopImporter>(); }

}  // namespace paceline
