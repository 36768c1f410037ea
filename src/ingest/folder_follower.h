#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ingest/segmenter.h"
#include "model/report.h"

namespace paceline {

// Reads a recording's folder again and again, each time only what has been added to its recordings.
class FolderFollower {
 public:
  explicit FolderFollower(std::filesystem::path folder);
  ~FolderFollower();

  // What ReadInputs would give now. A file that cannot be read is noted in `inputs`.
  Observations Read(std::vector<InputSummary>& inputs);

 private:
  class GrowingRecording;
  // Watchdog's files and traces are read again when they change.
  struct WholeFile {
    uintmax_t bytes = 0;
    Observations observations;
    std::vector<InputSummary> inputs;
  };

  std::filesystem::path folder_;
  std::map<std::string, std::unique_ptr<GrowingRecording>> recordings_;
  std::map<std::string, WholeFile> others_;
};

}  // namespace paceline
