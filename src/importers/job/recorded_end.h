#pragma once

#include <optional>

#include "importers/importer.h"
#include "recording/format.h"

namespace paceline {

// How one recorded process ended: by its own `error.*` notes, and by the `end` record that `paceline run` appends.
class RecordedEnd {
 public:
  void AddErrorNote(const Line& line, std::string_view key, std::string_view value);
  void SetEnd(const Line& line, const Record& record);
  void Emit(const Scope& scope) const;

 private:
  void EmitError(const Scope& scope) const;
  void EmitStatus(const Line& line) const;

  KeptLine error_line_;
  Record error_;
  KeptLine end_line_;
  Record end_;
};

}  // namespace paceline
