#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "importers/progress/step_bins.h"
#include "model/history.h"

namespace paceline {

// Tells episodes from ordinary steps, by holding each step against those on both sides of it. So a lasting change of
// pace is no episode.
class HistoryBuilder {
 public:
  // A long step among the first `warm_up_steps` is no stall.
  void set_warm_up_steps(double steps) { warm_up_steps_ = steps; }
  // For a log that prints the time of only some steps, whose long ones stand for no others.
  void IgnoreEpisodes() { finds_episodes_ = false; }

  // `samples` are those that were taken while it ran late, in order.
  void Add(StepRecord step, std::optional<Source> source = std::nullopt, std::vector<StackSample> samples = {});
  History Finish() &&;

 private:
  struct Entry {
    StepRecord step;
    std::optional<Source> source;
    std::vector<StackSample> samples;
  };
  struct Neighbourhood {
    const StepRecord* usual;
    double upper_pace;  // Three quarters of the steps are faster.
  };

  void Classify(const Entry& entry);
  Neighbourhood Survey() const;
  void AddEpisode(EpisodeKind kind, double seconds, Episode episode);

  std::deque<Entry> window_;
  size_t classified_ = 0;  // Of the window's entries.
  StepBins ordinary_;
  History history_;
  double warm_up_steps_ = kLongestWarmUpSteps;
  bool finds_episodes_ = true;
  double steps_ = 0;
  double clock_ = 0;
  double least_pace_ = 0;  // Since the last survey.
};

}  // namespace paceline
