// Progress bars: tqdm, and the bars that Lightning and ultralytics draw themselves.

#include <algorithm>
#include <cmath>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kDescriptionBytes = 100;
constexpr double kShortestPreparationSeconds = 300;  // Worth telling of.
enum Trigger {
  kTqdm,
  kRich,
  kUltralytics,
  kLightningBanner,
  kResumption,
  kEvaluationHeading,
  kTrainingHeading,
  kEpochLine,
  kTrainerLine
};

struct Description {
  bool is_training = true;
  bool is_ultralytics = false;
  std::optional<double> epoch;
  bool says_training = false;
  bool names_other_task = false;  // It has a title, and nothing in that speaks of training or of a set-up.
  bool may_count_epochs = false;
  bool is_empty = true;
  std::string_view preparation;  // What it does, if that comes before training.
};

std::string_view PreparationIn(std::string_view text) {
  const std::string words = Lower(text);
  if (ContainsAny(words, {"download", "fetch"})) return "downloading";
  if (Contains(words, "tokeniz")) return "tokenizing";
  if (Contains(words, "loading")) return "loading";
  return ContainsAny(words, {"map", "filter", " split", "preprocess", "packing", "grouping", "cach", "scann"})
             ? "preparing data"
             : "";
}

Description ReadDescription(std::string_view text) {
  static const Pattern ultralytics_row(R"(^\s*(\d+)/\d+\s+[\d.]+G\s)");
  static const Pattern epoch(R"((?i)(\S+ )?(?:epoch|ep)[ :=#\[]*(\d+))");
  static const Pattern not_training(
      R"((?i)\bval|eval|\btest|sanity|predict|infer|load|\bmap\b|tokeniz|scann|class\s+images|saving|fetch)"
      R"(|generat|extract|cach|filter|resolv|writing|process|sampling|embedding|convert|comput|reading)"
      R"(|encod(?:e|ing)\b|decod(?:e|ing)\b|index|pars(?:e|ing)|packing|grouping|building|creating|prepar|copying|merging)"
      R"(|quantiz|calibrat|captur|compil|skipping|rollout|scoring|render|casting|shards|applying|formatting|truncating)"
      R"(|^batches:|\bdev\b|finding best|k-?means|clustering|\.(?:safetensors|bin|json|parquet|pth?|zip|tar)\b)");
  static const Pattern training(R"((?i)train|epoch|\bsteps?\b|\biter|loss|fine-?tuning)");
  static const Pattern title(R"(^(?:[A-Z][\w .()/-]*|\[[A-Za-z]+ [A-Za-z ]+\]):$)");
  static const Pattern neutral(
      R"((?i)gpu|node|rank|device|progress|batch|fold|\brun|total|update|optimi|fit|learn|distill|sft|[dp]po|stage|phase)"
      R"(|info|warn|std(?:out|err)|before|after|with|ddp|fsdp)");
  static const Pattern epochs(R"((?i)^(?:train(?:ing)? )?epochs?:?$)");
  if (const auto row = ultralytics_row.Find(text))
    return {.is_ultralytics = true, .epoch = row->Number(1), .says_training = true, .is_empty = false};
  const auto named = epoch.Find(text);
  // In a paste with no line breaks, what precedes `Epoch` belongs to another message.
  if (named) text.remove_prefix((*named)[0].data() - text.data());
  // `Epoch 3 | loss 0.52 | val_acc 0.9` is a training bar that shows the last evaluation.
  const std::string words = Lower(text);
  const bool is_training = !not_training.Matches(Before(words, "loss"));
  return {.is_training = is_training,
          .epoch = named ? named->Number(2) : std::nullopt,
          .says_training = named || training.Matches(text),
          .names_other_task = title.Matches(text) && !neutral.Matches(text),
          .may_count_epochs = epochs.Matches(text),
          .is_empty = std::ranges::none_of(text, IsLetter),
          .preparation = is_training ? "" : PreparationIn(text)};
}

struct Rate {
  std::optional<double> seconds;
  std::string_view unit;
};

// `1.25s/it`, `2.30it/s`, `?it/s`.
Rate ReadRate(std::string_view text) {
  const std::optional<double> value = TakeNumber(text);
  text = Trim(text.substr(0, text.find_first_of(",]")), " ?");
  text = Before(text, " ");
  if (text.starts_with("s/")) return {value, text.substr(2)};
  return {value > 0 ? std::optional(1 / *value) : std::nullopt, Before(text, "/s")};
}

std::optional<double> TakeTrailingCount(std::string_view& text) {
  const size_t start = text.find_last_not_of("0123456789") + 1;
  const std::optional<double> count = ParseNumber(text.substr(start));
  text = text.substr(0, start);
  return count;
}

class BarImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {
        R"(\d(?:[a-z]+)? \[\d+:\d\d)",
        R"(\d \d+:\d\d:\d\d • )",
        R"(\d/\d+ +[\d.]+(?:it/s|s/it) )",
        "TPU available: ",
        "Continuing training from global step ",
        R"((?:\* Running|\*\*\*|Start(?:ing)?|^Running) (?:[Ee]valuat|[Vv]alidation|[Pp]redict|[Ii]nference|[Tt]esting)|^(?:Evaluating|Validating|Testing|Predicting)\b[^|]*$)",
        R"(\* Running training|Start(?:ing)? [Tt]raining|^Training\b[^|]*$)",
        R"(^\W?[Ee]poch[ :=\[]+\d)",
        "'learning_rate': "};
  }

  void Finish() override {
    if (preparing_.empty()) return;
    const double seconds_left = *other_.eta_seconds;
    (*preparing_)
        .Emit(Event{.kind = EventKind::kPreparing,
                    .subject = std::string(preparation_),
                    .number = ToInt(*other_.clock_seconds + seconds_left),
                    .expected = ToInt(seconds_left)});
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    is_lightning_ |= triggered[0] == kLightningBanner || triggered[0] == kRich;
    is_trainer_ = is_trainer_ || (triggered.back() == kTrainerLine && Contains(line.text, "'epoch': "));
    if (triggered[0] >= kEvaluationHeading)
      heading_line_ = triggered.back() == kEvaluationHeading ? line.origin.line : 0;
    if (triggered[0] == kEpochLine) NoteEpochLine(line);
    if (triggered[0] == kLightningBanner || triggered[0] >= kEvaluationHeading) return kNotMine;
    if (triggered[0] == kResumption) {
      line.Emit(
          Event{.kind = EventKind::kResumed, .number = ToInt(NumberAfter(line.text, "global step ").value_or(0))});
      return "transformers";
    }
    if (triggered[0] == kRich) return ReadRich(line);
    if (triggered[0] == kUltralytics) return ReadUltralytics(line);
    std::string_view format = kNotMine;
    std::string_view rest = line.text;
    for (size_t open = rest.find(" ["); open != kNone; open = rest.find(" [", open + 1)) {
      const size_t close = rest.find(']', open);
      if (close == kNone) break;
      if (!ReadTqdm(line, rest.substr(0, close + 1), open)) continue;
      format = description_.is_ultralytics ? "ultralytics" : "tqdm";
      rest.remove_prefix(close + 1);
      open = 0;
    }
    return format;
  }

 private:
  // `bar` ends with the bracket that opens at `open`: `Epoch 3:  25%|██  | 100/400 [02:05<06:15,  1.25s/it]`.
  bool ReadTqdm(const Line& line, std::string_view bar, size_t open) {
    const std::string_view inside = bar.substr(open + 2);
    const std::string_view elapsed = inside.substr(0, inside.find_first_of("<,]"));
    if (elapsed.find(':') == kNone || elapsed.size() > 9 || inside.find('/') == kNone) return false;
    Progress progress;
    progress.figures.clock_seconds = ParseSeconds(elapsed);

    std::string_view before = bar.substr(0, open);
    while (!before.empty() && IsLetter(before.back())) before.remove_suffix(1);
    progress.figures.step = TakeTrailingCount(before);
    if (before.ends_with('/')) {
      before.remove_suffix(1);
      progress.figures.total = std::exchange(progress.figures.step, TakeTrailingCount(before));
    }
    if (!progress.figures.step || !progress.figures.clock_seconds || before.ends_with('.')) return false;

    if (const size_t percent = before.rfind("%|"); percent != kNone) {
      before = before.substr(0, percent);
      TakeTrailingCount(before);
    }
    before.remove_prefix(before.size() - std::min(before.size(), kDescriptionBytes));
    Describe(Trim(before));
    // Text that runs into a bar is not part of it.
    const size_t named = before.size() == kDescriptionBytes ? before.rfind("Epoch") : kNone;
    bar.remove_prefix(before.data() - bar.data() + (named == kNone ? 0 : named));
    // Only the training bar shows figures after its rate, and only Lightning's shows `v_num`.
    const std::string_view postfix = After(After(inside, ","), ",");
    progress.may_be_other_work = !description_.says_training && !ContainsAny(postfix, {"loss", "Loss", "lr="});
    if (description_.epoch && !is_lightning_) is_lightning_ = Contains(postfix, "v_num=");
    if (!description_.is_training || description_.is_empty)
      progress.figures.eta_seconds = ParseSeconds(Before(After(inside, "<"), ","));
    EmitBar(line.Quoting(bar), ReadRate(After(inside, ",")), progress);
    return true;
  }

  std::string_view ReadRich(const Line& line) {
    static const Pattern bar(R"((\d+)/(\d+|--) (\d+:\d\d:\d\d) • \S+ +(\S+))");
    const auto match = bar.Find(line.text);
    if (!match) return kNotMine;
    Describe(line.text.substr(0, (*match)[0].data() - line.text.data()));
    Progress progress;
    progress.figures = {
        .step = match->Number(1), .total = match->Number(2), .clock_seconds = ParseSeconds((*match)[3])};
    EmitBar(line, ReadRate((*match)[4]), progress);
    return "lightning";
  }

  std::string_view ReadUltralytics(const Line& line) {
    static const Pattern bar(R"((\d+)/(\d+) +([\d.]+(?:it/s|s/it)) +([\d.:]+s?))");
    const auto match = bar.Find(line.text);
    if (!match) return kNotMine;
    Describe(Before(line.text, "%"));
    Progress progress;
    progress.figures = {
        .step = match->Number(1), .total = match->Number(2), .clock_seconds = ParseSeconds((*match)[4])};
    EmitBar(line, ReadRate((*match)[3]), progress);
    return "ultralytics";
  }

  void Describe(std::string_view text) {
    if (text == described_) return;  // Redraws repeat it.
    described_ = text;
    description_ = ReadDescription(text);
  }

  // Lightning 1.x adds the validation batches to the training bar, which shows when their own bar opens inside it.
  void NoteOtherBar(const ProgressFigures& other) {
    if (!training_.total || !other.total || training_.step >= training_.total) return;
    if (training_.step != *training_.total - *other.total || validation_steps_ > 0) return;
    validation_steps_ = *other.total;
  }

  // A launcher's prefix or another rank's output may tear a redraw from its label.
  bool ContinuesOtherBar(const ProgressFigures& figures) const {
    return figures.total && figures.total == other_.total && figures.step > 0 &&
           (other_.step < other_.total || figures.total != training_.total || RepeatsOtherBar(figures)) &&
           IsTornLabel();
  }

  // tqdm draws a full bar once more as it closes it.
  bool RepeatsOtherBar(const ProgressFigures& figures) const {
    return figures.step == other_.step &&
           std::abs(figures.clock_seconds.value_or(0) - other_.clock_seconds.value_or(0)) <= 1;
  }

  bool IsTornLabel() const { return description_.is_empty || other_label_.ends_with(described_); }

  // tqdm drops the total once the count has passed it.
  bool OverrunsTotal(const ProgressFigures& figures) const {
    return !figures.total && training_.total && training_.step == training_.total && figures.step > training_.step &&
           figures.clock_seconds >= training_.clock_seconds;
  }

  // An untitled bar that opens just below `Running evaluation`, or into which `generate` writes its notice.
  bool OpensUnderHeading(const Line& line, const Progress& progress) const {
    constexpr int64_t kReachLines = 4;
    if (!description_.is_empty || !progress.may_be_other_work || progress.figures.step != 0) return false;
    // The next epoch's bar has that total too, but an evaluation with no bar would print its result first.
    if (progress.figures.total == training_.total)
      return heading_line_ > 0 && line.origin.line <= heading_line_ + 1 && training_.step == training_.total;
    return (heading_line_ > 0 && line.origin.line <= heading_line_ + kReachLines) ||
           Contains(line.text, "open-end generation");
  }

  // The Trainer's bar of evaluation is untitled too. It is known once the training bar has gone on after it.
  bool IsTrainersEvaluation(const ProgressFigures& figures) {
    if (!description_.is_empty || !figures.total) return false;
    if (figures.total != training_.total && figures.total != evaluation_steps_) {
      const bool goes_on = figures.total == interrupted_.total && figures.step >= interrupted_.step &&
                           figures.clock_seconds >= interrupted_.clock_seconds;
      if (goes_on && is_trainer_ && training_.step == training_.total) evaluation_steps_ = training_.total;
      interrupted_ = training_.step > 0 && training_.step < training_.total ? training_ : ProgressFigures();
    }
    return figures.total == evaluation_steps_;
  }

  void NoteEpochLine(const Line& line) {
    std::string_view text = line.text.substr(line.text.find_first_of("0123456789"));
    const double epoch = TakeNumber(text).value_or(0);
    epochs_in_bar_ += epoch == last_epoch_ + 1;
    last_epoch_ = epoch;
  }

  // Its count keeps up with the lines that number the epochs, which a buffer may hold back.
  bool FollowsEpochLines(const ProgressFigures& figures) {
    if (figures.total != training_.total || figures.step < training_.step) {
      opens_again_ = figures.total == training_.total && !follows_epochs_;
      epochs_in_bar_ = 0;
      follows_epochs_ = false;
    }
    // Its own label may number them.
    const std::optional<double> before = std::exchange(labelled_epoch_, description_.epoch);
    if (labelled_epoch_) {
      // The label may change in a redraw of its own.
      const bool goes_on = figures.step > training_.step || (figures.step >= 2 && figures.step == training_.step &&
                                                             figures.clock_seconds >= training_.clock_seconds);
      follows_epochs_ |= before && labelled_epoch_ > before && figures.total && figures.total == training_.total &&
                         goes_on && figures.step < figures.total && std::abs(*labelled_epoch_ - *figures.step) <= 1;
      return follows_epochs_;
    }
    follows_epochs_ |= !opens_again_ && figures.total && epochs_in_bar_ >= 3 && epochs_in_bar_ > *figures.step / 2 &&
                       epochs_in_bar_ <= *figures.step + 1;
    return follows_epochs_;
  }

  void NotePreparation(const Line& line, const ProgressFigures& figures) {
    if (!IsTornLabel()) {
      preparation_ = description_.preparation;
      other_label_ = described_;
    }
    other_ = figures;
    const bool is_long = figures.eta_seconds > 0 && figures.clock_seconds > 10 &&
                         *figures.eta_seconds + *figures.clock_seconds > kShortestPreparationSeconds;
    preparing_ = is_long && !preparation_.empty() && !training_.step ? KeptLine(line) : KeptLine();
  }

  void EmitBar(const Line& line, const Rate& rate, Progress& progress) {
    constexpr double kMostEpochs = 500;
    constexpr double kShortestEpochSeconds = 10;
    const bool is_other_task = progress.may_be_other_work && description_.names_other_task;
    if (!description_.is_training || is_other_task || IsTrainersEvaluation(progress.figures) ||
        ContinuesOtherBar(progress.figures) || OpensUnderHeading(line, progress)) {
      heading_line_ = 0;
      NotePreparation(line, progress.figures);
      return NoteOtherBar(progress.figures);
    }
    if (OverrunsTotal(progress.figures)) return;
    if (progress.figures.total == other_.total) other_ = {};
    if (!preparing_.empty()) preparing_ = {};
    progress.figures.eta_seconds.reset();  // It only repeats the rate.
    if (progress.figures.total != training_.total) validation_steps_ = 0;
    const bool follows_epochs = FollowsEpochLines(progress.figures);
    training_ = progress.figures;
    const bool counts_epochs =
        description_.may_count_epochs && progress.figures.total <= kMostEpochs && rate.seconds > kShortestEpochSeconds;
    if (counts_epochs || follows_epochs || StartsWithAny(rate.unit, {"epoch", "Epoch"})) {
      if (rate.seconds)
        line.Emit(Progress{
            .series = "epochs",
            .figures = {.total = follows_epochs ? training_.total : std::nullopt, .epoch_seconds = rate.seconds}});
      return;
    }
    if (!StartsWithAny(rate.unit, {"it", "batch", "step", "update", "Batch"})) return;
    if (description_.is_ultralytics) line.Emit(EventKind::kBatchIsGlobal);
    progress.series = "bar " + std::to_string(ToInt(progress.figures.total.value_or(0)));
    progress.statistic = Statistic::kBarRate;
    progress.counts_whole_run = is_trainer_ && description_.is_empty;
    if (description_.is_ultralytics || (is_lightning_ && description_.epoch)) progress.unit = StepUnit::kMicroBatch;
    if (progress.figures.total) {
      *progress.figures.total -= validation_steps_;
      progress.figures.step = std::min(progress.figures.step, progress.figures.total);
    }
    progress.figures.epoch = description_.epoch;
    progress.figures.seconds[Phase::kStep] = rate.seconds;
    line.Emit(progress);
  }

  std::string described_;
  Description description_;
  ProgressFigures training_;
  ProgressFigures other_;  // Of the last bar that is not training.
  std::string other_label_;
  ProgressFigures interrupted_;  // The unfinished bar inside which the present one opened.
  std::optional<double> evaluation_steps_;
  int64_t heading_line_ = 0;  // Of an evaluation whose bar has not opened.
  std::string_view preparation_;
  KeptLine preparing_;  // The last redraw, while a long preparation is under way.
  double last_epoch_ = 0;
  std::optional<double> labelled_epoch_;
  double epochs_in_bar_ = 0;  // That lines have counted since the training bar opened.
  bool opens_again_ = false;
  bool follows_epochs_ = false;
  double validation_steps_ = 0;
  bool is_lightning_ = false;
  bool is_trainer_ = false;  // Hugging Face's, whose untitled bar counts the updates of all epochs.
};

}  // namespace

std::unique_ptr<Importer> MakeBarImporter() { return std::make_unique<BarImporter>(); }

}  // namespace paceline
