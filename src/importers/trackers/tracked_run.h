#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "importers/importer.h"
#include "model/progress.h"

namespace paceline {

// Whether a metric is of validation or testing.
bool IsOfEvaluation(std::string_view name);
// How surely a metric is the trainer's count of steps: 0 if it is none, and 2 if it is a known trainer's.
int RankAsCounter(std::string_view name);
// Whether only a trainer that logs against its steps has a metric of this name.
bool ShowsStepTrainer(std::string_view name);

// When a counter had each of its values. A long history is thinned evenly.
class CountHistory {
 public:
  struct Point {
    double count;
    double seconds;
  };

  void Add(double count, double seconds);

  const std::vector<Point>& points() const { return points_; }
  // How often the count rose.
  double rises() const { return rises_; }
  // The usual rise; 0 if no size of rise is usual.
  double stride() const { return 2 * stride_lead_ >= rises_ ? stride_ : 0; }
  double seconds_per_count() const { return counted_ > 0 ? seconds_ / counted_ : 0; }
  bool has_fallen() const { return has_fallen_; }

 private:
  std::vector<Point> points_;
  size_t added_ = 0;
  size_t kept_every_ = 1;
  bool last_is_extra_ = false;
  bool has_fallen_ = false;
  double rises_ = 0;
  double stride_ = 0;
  double stride_lead_ = 0;
  double counted_ = 0;
  double seconds_ = 0;
};

// Turns what a tracker stores into facts, which cite no line.
class TrackedRun {
 public:
  TrackedRun(FactSink& sink, LimitsPassed& limits) : line_{.sink = &sink, .limits = &limits} {}

  // `name` may be a dotted path. An unknown option is kept only if it is a number or a switch.
  void AddOption(std::string_view name, std::string_view value);
  // Each leaf of a JSON value.
  void AddOptions(std::string_view name, std::string_view json);
  void AddSetting(SettingKind kind, std::string_view key, std::string_view value);
  // Keeps the latest value of the few that sum a run up.
  void NoteMetric(std::string_view name, double value);

  // These return false, and emit nothing, if the history times nothing.
  bool EmitSteps(std::string_view tracker, std::string_view name, const CountHistory& history, StepUnit unit);
  bool EmitEpochs(std::string_view tracker, std::string_view name, const CountHistory& history);
  // The Hugging Face Trainer's closing figures. Call it last. False if there are none.
  bool EmitClosing(double last_step);

  Line Quoting(std::string_view text) const { return line_.Quoting(text); }

 private:
  Line line_;
  size_t options_ = 0;
  std::optional<double> total_steps_;
  std::map<std::string, double, std::less<>> closing_;
  bool is_timed_ = false;
};

}  // namespace paceline
