#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/history.h"
#include "model/step_record.h"

// The recording's format, which docs/formats.md describes. This layer is part of the library in the training
// process, so it uses only the standard library.

namespace paceline {

constexpr std::string_view kRecordingMagic = "paceline-recording";
constexpr std::string_view kRecordingExtension = ".paceline";
constexpr int kRecordingVersion = 1;

// One line: its type, then tab-separated `key=value` fields.
struct Record {
  std::string type;
  std::vector<std::pair<std::string, std::string>> fields;

  Record& Add(std::string_view key, std::string_view value);
  Record& Add(std::string_view key, double value);
  // Empty, or 0, for a field that is not there.
  std::string_view Text(std::string_view key) const;
  double Number(std::string_view key) const;
  std::optional<double> Find(std::string_view key) const;
  int Whole(std::string_view key) const;
  std::string String(std::string_view key) const { return std::string(Text(key)); }
};

// With its newline.
std::string FormatRecord(const Record& record);
Record ParseRecord(std::string_view line);
std::string FormatRecords(const std::vector<Record>& records);
// Leaves out a last line that has no newline.
std::vector<Record> ParseRecords(std::string_view text);

Record ToRecord(const StepRecord& step);
StepRecord ToStep(const Record& record);
Record ToRecord(const GradientLayout& layout);
GradientLayout ToLayout(const Record& record);
Record ToRecord(const ProcessStatus& status);
ProcessStatus ToStatus(const Record& record);
Record ToRecord(const StackSample& sample);
StackSample ToSample(const Record& record);

// Adds a later step, or a multiple of it, to a sum.
void Accumulate(const StepRecord& step, StepRecord& sum, double factor = 1);

}  // namespace paceline
