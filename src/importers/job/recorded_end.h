#pragma once

#include <optional>

#include "importers/importer.h"
#include "recording/format.h"

namespace paceline {

// How one recorded process ended: by its own `error.*` notes, and by the `end` record that `paceline run` appends.
class RecordedEnd {
 public:
  void AddStep();
  // For each period that the recorder measures.
  void AddTime(double seconds);
  void AddErrorNote(const Line& line, std::string_view key, std::string_view value);
  void SetEnd(const Line& line, const Record& record);
  // `last_step` has the process's scope.
  void Emit(const Line& last_step) const;

 private:
  void EmitError(const Scope& scope) const;
  void EmitStatus(const Line& line) const;

  std::optional<double> seconds_after_step_;  // Absent until the period in which that step fell is over.
  KeptLine error_line_;
  Record error_;
  KeptLine end_line_;
  Record end_;
};

}  // namespace paceline
