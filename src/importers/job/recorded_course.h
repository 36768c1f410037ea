#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "importers/progress/history_builder.h"
#include "model/recording.h"

namespace paceline {

// Gathers what a recording says about its run over time, in bounded room.
class RecordedCourse {
 public:
  void AddStep(const StepRecord& step, std::optional<Source> source);
  void AddStatus(const ProcessStatus& status);
  void AddSample(StackSample sample, bool is_late);
  void set_warm_up_steps(double steps) { history_.set_warm_up_steps(steps); }

  void MoveInto(Recording& recording);

 private:
  HistoryBuilder history_;
  double idle_seconds_ = 0;

  std::vector<ProcessStatus> statuses_;
  double status_period_ = 0;
  std::vector<ProcessStatus> latest_statuses_;

  std::vector<StackSample> late_samples_;
  std::vector<StackSample> waiting_samples_;  // For the long step that they were taken in.
  std::map<std::string, LoopLine> loop_lines_;
  double loop_samples_ = 0;
};

}  // namespace paceline
