#include "importers/progress/history_builder.h"

#include <algorithm>
#include <utility>

#include "recording/format.h"

namespace paceline {
namespace {

constexpr size_t kNeighbours = 15;  // On each side.
constexpr size_t kMostEpisodes = 512;
constexpr double kStallFactor = 3;
constexpr double kShortestStallSeconds = 0.25;
constexpr double kShortestExcessSeconds = 0.05;
constexpr double kClearExcessShare = 0.5;  // Of the usual step.
constexpr double kFewestLatestSteps = 5;
constexpr double kShortestLatestSeconds = 2;

double PaceOf(const StepRecord& step) { return (step.wall - step.save) / step.count; }

// What the step lost in the phase that the sample found it in.
double ExcessAt(const StackSample& sample, const StepRecord& over) {
  if (sample.phase == "data") return over.data;
  if (sample.phase == "backward") return over.backward + over.Communication();
  if (sample.phase == "optimizer") return over.optimizer;
  // A module may run outside the marked forward, and on a GPU the host waits for any phase.
  if (sample.phase == "forward") return over.forward + (over.evaluations > 0 ? over.Rest() : 0);
  if (sample.phase == "wait" || sample.phase == "evaluation") return over.wall + over.pause;
  return over.Rest() + over.forward;
}

// A step is still late once its stall is over, so its last samples may show ordinary work.
std::optional<StackSample> SampleOfExcess(const std::vector<StackSample>& samples, const StepRecord& over) {
  constexpr double kSmallestShare = 0.25;
  const auto found = std::find_if(samples.rbegin(), samples.rend(), [&](const StackSample& sample) {
    return ExcessAt(sample, over) >= kSmallestShare * over.wall;
  });
  return found == samples.rend() ? std::nullopt : std::optional(*found);
}

}  // namespace

void HistoryBuilder::Add(StepRecord step, std::optional<Source> source, std::vector<StackSample> samples) {
  step.ready.clear();
  const bool is_nan = step.nan_losses >= std::max(1.0, step.backwards);
  history_.nan_since = is_nan ? history_.nan_since.value_or(step.index + 1 - step.count) : std::optional<double>();
  window_.push_back({std::move(step), std::move(source), std::move(samples)});
  if (window_.size() > 2 * kNeighbours + 1) {
    window_.pop_front();
    --classified_;
  }
  if (window_.size() > classified_ + kNeighbours) Classify(window_[classified_++]);
}

History HistoryBuilder::Finish() && {
  while (classified_ < window_.size()) Classify(window_[classified_++]);
  double seconds = 0;
  for (size_t back = 1; back <= window_.size(); ++back) {
    if (history_.latest.count >= kFewestLatestSteps && seconds >= kShortestLatestSeconds) break;
    Accumulate(window_[window_.size() - back].step, history_.latest);
    seconds = history_.latest.wall;
  }
  if (!window_.empty()) history_.latest.index = window_.back().step.index;
  history_.stretches = ordinary_.bins();
  return std::move(history_);
}

// Steps that save or evaluate count only where all do.
HistoryBuilder::Neighbourhood HistoryBuilder::Survey() const {
  const auto marks = [](const Entry& entry) {
    return (entry.step.saves > 0) + (entry.step.pause > 0) + (entry.step.evaluations > 0);
  };
  const int fewest = marks(*std::ranges::min_element(window_, {}, marks));
  std::vector<const StepRecord*> steps;
  for (const Entry& entry : window_) {
    if (marks(entry) == fewest) steps.push_back(&entry.step);
  }
  std::ranges::sort(steps, {}, [](const StepRecord* step) { return PaceOf(*step); });
  return {steps[(steps.size() - 1) / 2], PaceOf(*steps[3 * (steps.size() - 1) / 4])};
}

void HistoryBuilder::AddEpisode(EpisodeKind kind, double seconds, Episode episode) {
  if (seconds <= 0) return;
  EpisodeTotal& total = history_.totals[static_cast<size_t>(kind)];
  ++total.count;
  total.seconds += seconds;
  episode.kind = kind;
  episode.seconds = seconds;
  std::vector<Episode>& episodes = history_.episodes;
  if (episodes.size() == kMostEpisodes) episodes.erase(episodes.begin(), episodes.begin() + kMostEpisodes / 2);
  episodes.push_back(std::move(episode));
}

void HistoryBuilder::Classify(const Entry& entry) {
  const StepRecord& step = entry.step;
  steps_ += step.count;
  clock_ += step.wall + step.pause;
  const bool is_marked = step.saves > 0 || step.pause > 0 || step.evaluations > 0;
  if (!finds_episodes_ || (!is_marked && PaceOf(step) < kStallFactor * least_pace_)) {
    least_pace_ = std::min(least_pace_, PaceOf(step));
    return ordinary_.Add(step);
  }
  const auto [usual, upper_pace] = Survey();
  least_pace_ = PaceOf(*usual);
  const double excess = (PaceOf(step) - PaceOf(*usual)) * step.count;
  Episode episode{.step = step.index,
                  .usual_seconds = PaceOf(*usual),
                  .end_seconds = clock_,
                  .excess = step,
                  .source = entry.source};
  Accumulate(*usual, episode.excess, -step.count / usual->count);
  const StepRecord& over = episode.excess;
  episode.sample = SampleOfExcess(entry.samples, over);

  // Saving and evaluating go on beyond the calls that show them, and other ranks are waited for.
  const bool is_clear = excess > std::max(kShortestExcessSeconds, kClearExcessShare * step.count * PaceOf(*usual));
  const bool evaluates = step.pause + step.evaluations > 0 && usual->pause + usual->evaluations == 0;
  // Where neither is timed apart, evaluating is by far the likelier to have taken the time.
  const bool saves = step.saves > 0 && usual->saves == 0 && !(evaluates && step.evaluations > 0) &&
                     over.data + over.backward + over.optimizer < excess / 2;
  const bool is_long = excess >= kShortestStallSeconds && PaceOf(step) >= kStallFactor * upper_pace;
  const double of_save = is_clear && saves ? excess : 0;
  const double of_evaluation = is_clear && !saves && evaluates && over.first_data < excess / 2 ? excess : 0;
  const bool stalls = is_long && of_save + of_evaluation == 0;
  AddEpisode(EpisodeKind::kEvaluation, step.pause + of_evaluation, episode);
  AddEpisode(EpisodeKind::kCheckpoint, step.save + of_save, episode);
  if (stalls && steps_ < warm_up_steps_) {
    history_.warm_up_seconds += excess;
  } else if (stalls) {
    AddEpisode(over.first_data >= excess / 2 ? EpisodeKind::kEpochStart : EpisodeKind::kStall, excess, episode);
  }

  StepRecord rest = step;
  if (stalls || of_save + of_evaluation > 0) Accumulate(*usual, rest = {.count = 0}, step.count / usual->count);
  rest.index = step.index;
  rest.count = step.count;
  rest.wall -= std::exchange(rest.save, 0);
  rest.pause = 0;
  ordinary_.Add(rest);
}

}  // namespace paceline
