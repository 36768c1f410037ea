#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "importers/importer.h"
#include "importers/job/recorded_course.h"
#include "importers/job/recorded_end.h"
#include "importers/job/recorded_steps.h"
#include "importers/progress/step_bins.h"
#include "recording/format.h"

namespace paceline {

// Reads the records of one process into bounded room. It emits nothing until Complete(), so a copy can be completed
// while the file still grows.
class RecordedProcess {
 public:
  void Add(const Line& line, const Record& record);
  // To the sink of its lines. Call it once.
  void Complete();

 private:
  struct Note {
    std::string value;
    KeptLine line;
  };

  void Begin(const Line& line, const Record& record);
  void ReadNotes(const Line& line, const Record& record);
  void ReadStep(const Line& whole_line, const StepRecord& step);
  void ReadLoad(const Record& record);
  std::string Text(const std::string& key) const;
  std::optional<double> Number(const std::string& key) const;
  Line Scoped(Line line);
  std::optional<AppliedFix> ReadFix() const;
  void EmitSteps();
  void EmitNote(const Line& line, std::string_view key, const std::string& value) const;
  void EmitLayout();
  void EmitSizes();

  KeptLine header_;
  KeptLine first_step_;
  KeptLine last_step_;
  KeptLine last_status_;
  Scope scope_;
  std::map<std::string, Note> notes_;
  Recording recording_;
  RecordedSteps steps_;
  StepBins all_steps_;
  RecordedCourse course_;
  RecordedEnd end_;
  std::deque<std::pair<KeptLine, GpuState>> gpu_states_;
  double cpu_seconds_ = 0;
  double waiting_seconds_ = 0;
  std::optional<double> idle_cpu_seconds_;
};

}  // namespace paceline
