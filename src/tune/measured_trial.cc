#include "tune/measured_trial.h"

#include <fmt/core.h>

#include <cmath>
#include <fstream>
#include <limits>

#include "analysis/over_time/pace.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/diagnose.h"
#include "host/own_credentials.h"
#include "ingest/inputs.h"
#include "ingest/runs.h"
#include "launch/run_folder.h"
#include "recording/format.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

// All of a recording's notes, as the fields of one record.
Record NotesOf(const fs::path& path) {
  Record notes;
  std::ifstream file(path, std::ios::binary);
  for (std::string line; std::getline(file, line) && !file.eof();) {
    if (!line.starts_with("note\t")) continue;
    for (auto& field : ParseRecord(line).fields) notes.fields.push_back(std::move(field));
  }
  return notes;
}

void AddNotes(const Record& notes, MeasuredTrial& trial) {
  const int rank = notes.Find("rank") ? notes.Whole("rank") : notes.Whole("launched_rank");
  for (const auto& [key, value] : notes.fields) {
    if (key == "trial.loss") trial.losses[rank].push_back(ParseNumber(value).value_or(NAN));
    if (rank == 0 && IsOneOf(key, {"group_size", "parameters", "batch_size", "gpu", "version.torch"}))
      trial.job[key] = ToUtf8(value);
  }
}

}  // namespace

double MeasuredTrial::StepSeconds() const { return *run().seconds[Phase::kStep] * WholePaceOf(run()).factor; }

std::shared_ptr<MeasuredTrial> ReadTrial(const fs::path& folder) {
  std::vector<std::string> paths;
  for (const fs::path& path : FilesIn(folder, {kRecordingExtension})) paths.push_back(path.string());
  std::vector<InputSummary> inputs;
  const auto trial = std::make_shared<MeasuredTrial>(MeasuredTrial{MakeStudy(MakeRuns(ReadInputs(paths, inputs), {}))});
  if (trial->study.runs.size() != 1) throw Error("the command started several jobs, or started one again");
  if (const RanksPresent present = ReadRanksPresent(folder); !present.IsComplete())
    throw Error(fmt::format("only {} of its {} ranks were recorded. Start `paceline tune` on every host",
                            present.ranks.size(), present.group_size));
  if (!(trial->run().seconds[Phase::kStep] > 0)) throw Error("its recording holds no step");
  trial->report = Diagnose(trial->study);
  trial->report.inputs = std::move(inputs);
  for (const std::string& path : paths) AddNotes(NotesOf(path), *trial);
  return trial;
}

std::string FindException(const fs::path& folder) {
  try {
    std::vector<InputSummary> inputs;
    const Study study = MakeStudy(MakeRuns(ReadInputs({folder.string()}, inputs), {}));
    for (const RunAnalysis& run : study.runs) {
      const std::optional<Failure>& failure = run.outcome.first_failure;
      if (failure && !failure->type.empty())
        return ToUtf8(Trim(WithoutCredentials(failure->type + ": " + failure->message), " .:"), 200);
    }
  } catch (const Error&) {
    // Nothing in it could be read.
  }
  return "";
}

std::optional<double> LossDifference(const MeasuredTrial& a, const MeasuredTrial& b) {
  double difference = 0;
  double size = 0;
  bool has_any = false;
  for (const auto& [rank, own] : a.losses) {
    const auto others = b.losses.find(rank);
    for (size_t i = 0; others != b.losses.end() && i < std::min(own.size(), others->second.size()); ++i) {
      const double other = others->second[i];
      has_any = true;
      if (std::isnan(own[i]) != std::isnan(other)) return std::numeric_limits<double>::infinity();
      if (std::isnan(other)) continue;
      difference += std::abs(own[i] - other);
      size += std::abs(own[i]);
    }
  }
  if (!has_any) return std::nullopt;
  return difference == 0 ? 0 : difference / size;
}

}  // namespace paceline
