#include "importers/trackers/tracked_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/flat_json.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/layout_options.h"
#include "importers/job/option_names.h"

namespace paceline {
namespace {

constexpr size_t kMostPoints = 2048;
constexpr size_t kMostOptions = 100'000;
constexpr size_t kLongestOptionBytes = 200;
constexpr size_t kLargestConfigBytes = 1 << 20;
constexpr double kLargestValue = 1e15;
// A history that moves faster was written afterwards, from a list.
constexpr double kShortestStepSeconds = 2e-4;
constexpr double kRateRounding = 0.0005;  // Of the Hugging Face Trainer's rates.

std::string_view LastPart(std::string_view name) { return name.substr(name.find_last_of("/.") + 1); }

// Scripts copy os.environ into their configs.
bool IsOfEnvironment(std::string_view name) {
  static const Pattern part(R"((?i)(?:^|[./_])(?:env|environ|environment|env_vars|slurm)[./]|^_wandb|^slurm_)");
  return part.Matches(name);
}

}  // namespace

bool IsOfEvaluation(std::string_view name) {
  static const Pattern word(R"((?i)(?:^|[^a-z])(?:eval|val|valid|test|dev)(?:[^a-z]|$)|validation|evaluation)");
  return word.Matches(name);
}

int RankAsCounter(std::string_view name) {
  if (IsOneOf(name, {"train/global_step", "trainer/global_step"})) return 2;
  if (!ContainsAny(name, {"tep", "ter", "update"})) return 0;
  static const Pattern counter(R"((?i)^(?:(?:train|training|trainer|train_inner|progress)[/_.])?)"
                               R"((?:(?:global_|optimizer_|train_)?step|iter(?:ation)?|iter_num|num_updates)$)");
  return counter.Matches(name) ? 1 : 0;
}

bool ShowsStepTrainer(std::string_view name) {
  return IsOneOf(name, {"lm loss", "lm_loss", "lm-loss-training/lm loss", "loss_metrics/global_avg_loss",
                        "timing_s/step", "train/epoch", "hp_metric", "reduced_train_loss"});
}

void CountHistory::Add(double count, double seconds) {
  if (!(std::abs(count) < kLargestValue && std::abs(seconds) < kLargestValue)) return;
  if (!points_.empty()) {
    const double rise = count - points_.back().count;
    has_fallen_ |= rise < 0;
    if (rise > 0) {
      ++rises_;
      counted_ += rise;
      seconds_ += seconds - points_.back().seconds;
      // A majority vote, which needs no table.
      if (stride_lead_ == 0) stride_ = rise;
      stride_lead_ += rise == stride_ ? 1 : -1;
    }
  }
  if (last_is_extra_) points_.pop_back();
  if (points_.size() == kMostPoints) {
    for (size_t i = 0; 2 * i < kMostPoints; ++i) points_[i] = points_[2 * i];
    points_.resize(kMostPoints / 2);
    kept_every_ *= 2;
  }
  points_.push_back({count, seconds});
  last_is_extra_ = added_++ % kept_every_ != 0;
}

void TrackedRun::AddOption(std::string_view name, std::string_view value) {
  if (++options_ > kMostOptions) return line_.limits->Note("a config of", kMostOptions, "options");
  if (name.size() < 3 || name.size() + value.size() > kLongestOptionBytes || IsOneOf(value, {"", "None", "null"}) ||
      IsOfEnvironment(name))
    return;
  const bool is_item = ParseInt(LastPart(name)).has_value();
  if (is_item) name = name.substr(0, name.rfind('.'));
  const bool is_nested = Contains(name, ".");
  if ((is_nested && IsOfEvaluation(name)) || (is_item && name != "fsdp")) return;
  const std::string text = ToUtf8(fmt::format("{}: {}", name, value));
  const Line line = Quoting(text);
  const std::optional<double> number = ParseNumber(value);
  if (name == "world_size") {
    // Scripts also have it as an option, with a default of 1, or to count hosts.
    if (number > 1) line.Emit(Measure::kWorldSize, number, Basis::kConfigured);
    return;
  }
  if (IsOneOf(name, {"max_steps", "train_iters", "max_iters"}) && number > 0) total_steps_ = number;
  if (name == "_name_or_path") name = "model";
  if (name == "resume_from_checkpoint" && !ParseSwitch(value)) value = "true";
  if (name == "transformers_version") return AddSetting(SettingKind::kVersion, "transformers", value);
  if (!is_nested && !IsUpper(name[0]) && (number || ParseSwitch(value)))
    return EmitAnyOption(line, name, value, Basis::kConfigured);
  EmitLayoutOption(line, name, value, Basis::kConfigured);
  if (LastPart(name).size() >= 3) EmitOption(line, name, ToUtf8(value), Basis::kConfigured);
}

void TrackedRun::AddOptions(std::string_view name, std::string_view json) {
  if (options_ > kMostOptions || name.size() > kLongestOptionBytes || IsOfEnvironment(name)) return;
  if (json.size() > kLargestConfigBytes) return line_.limits->Note("an option of", kLargestConfigBytes, "bytes");
  const FlatJson flat(json);
  for (const auto& [path, value] : flat.leaves())
    AddOption(fmt::format("{}{}{}", name, name.empty() || path.empty() ? "" : ".", path), value);
}

void TrackedRun::AddSetting(SettingKind kind, std::string_view key, std::string_view value) {
  if (value.empty()) return;
  const std::string own = ToUtf8(value, kLongestOptionBytes);
  Quoting(fmt::format("{}: {}", key, own)).Emit(Setting{kind, std::string(key), own}, Basis::kConfigured);
}

void TrackedRun::NoteMetric(std::string_view name, double value) {
  if (name.starts_with("train/")) name.remove_prefix(6);
  if (IsOneOf(name, {"train_runtime", "train_samples_per_second", "train_steps_per_second"}) && value > 0 &&
      value < kLargestValue)
    closing_[std::string(name)] = value;
}

bool TrackedRun::EmitSteps(std::string_view tracker, std::string_view name, const CountHistory& history,
                           StepUnit unit) {
  if (!(history.seconds_per_count() >= kShortestStepSeconds)) return false;
  Progress progress{.series = std::string(tracker), .counts_whole_run = !history.has_fallen(), .unit = unit};
  if (progress.counts_whole_run && history.points().back().count <= total_steps_) progress.figures.total = total_steps_;
  const CountHistory::Point first = history.points()[0];
  for (const auto [count, seconds] : history.points()) {
    progress.figures.step = count;
    progress.figures.clock_seconds = seconds;
    Quoting(fmt::format("{}: step {:.0f}, {} after step {:.0f}", name, count, FormatSeconds(seconds - first.seconds),
                        first.count))
        .Emit(progress);
  }
  return is_timed_ = true;
}

bool TrackedRun::EmitEpochs(std::string_view tracker, std::string_view name, const CountHistory& history) {
  if (!(history.seconds_per_count() >= kShortestStepSeconds)) return false;
  // The history may begin in the middle of an epoch, so it is the last point of each that counts.
  std::vector<CountHistory::Point> ends;
  for (const CountHistory::Point& point : history.points()) {
    if (ends.empty() || ends.back().count != point.count) ends.emplace_back();
    ends.back() = point;
  }
  if (history.points().size() > 2 * ends.size()) ends.pop_back();  // It may not have ended.
  for (size_t i = 1; i < ends.size(); ++i) {
    const double seconds = (ends[i].seconds - ends[i - 1].seconds) / (ends[i].count - ends[i - 1].count);
    if (ends[i].count < ends[i - 1].count || seconds <= 0) continue;
    Quoting(fmt::format("{}: epoch {:.0f} took {}", name, ends[i].count, FormatSeconds(seconds)))
        .Emit(Progress{.series = std::string(tracker), .figures = {.epoch_seconds = seconds}});
    is_timed_ = true;
  }
  return is_timed_;
}

bool TrackedRun::EmitClosing(double last_step) {
  const double runtime = closing_["train_runtime"];
  if (runtime == 0) return false;
  const double rate = closing_["train_steps_per_second"];
  const double samples_per_second = closing_["train_samples_per_second"];
  const std::string text = fmt::format("train_runtime: {:g}, global_step: {:.0f}", runtime, last_step);
  const Line line = Quoting(text);
  line.Emit(EventKind::kTrainingDone);
  if (!is_timed_ && last_step > 0) line.Emit(Measure::kStepSeconds, runtime / last_step);
  // Both rates are of the planned work, also in a run that stopped early.
  const bool did_all = last_step > 0 && std::abs(last_step / runtime - rate) <= 1.01 * kRateRounding;
  if (did_all) line.Emit(Measure::kTotalSteps, last_step, Basis::kConfigured);
  if (samples_per_second > 0 && (did_all || rate >= 100 * kRateRounding)) {
    Quoting(fmt::format("train_samples_per_second: {:g}, train_steps_per_second: {:g}", samples_per_second, rate))
        .Emit(Measure::kGlobalBatch, samples_per_second / (did_all ? last_step / runtime : rate), Basis::kStated);
  }
  return true;
}

}  // namespace paceline
