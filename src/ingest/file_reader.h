#pragma once

#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/byte_source.h"
#include "importers/scanner.h"
#include "ingest/segmenter.h"
#include "model/report.h"

namespace paceline {

// For a file that a folder offers and whose name does not say "log".
constexpr size_t kPatienceBytes = 2 << 20;
constexpr size_t kWholeFile = SIZE_MAX;

// One of many such may hold the only error, and it may come late.
bool IsNamedAsLog(std::string_view name);
// Most are zip archives, but of no use as such.
bool IsNamedAsWorkbook(std::string_view name);

std::optional<std::string> WarningOf(const ScanResult& result);

// Gives each unpacked file to the importer of its format, and collects what they find.
class FileReader {
 public:
  // `is_on_disk` says that Decode(OpenFile(name)) gives the same bytes. Throws Error.
  InputSummary Read(std::unique_ptr<PeekableSource> source, const std::string& name, bool is_on_disk,
                    size_t patience_bytes);

  // For putting an archive's members in order. Traces on disk only hold their places, until Finish().
  std::vector<Run>& segments() { return observations_.segments; }
  // Reads those traces side by side, and completes their entries in `inputs`.
  Observations Finish(std::vector<InputSummary>& inputs);

 private:
  InputSummary ReadDecoded(PeekableSource& source, const std::string& name, bool is_on_disk, size_t patience_bytes);
  InputSummary ReadLog(ByteSource& source, const std::string& name, size_t patience_bytes);
  InputSummary ReadTrace(ByteSource& source, const std::string& name, bool is_on_disk);
  InputSummary ReadDatabase(ByteSource& source, const std::string& name, bool is_on_disk);
  InputSummary ReadWandb(ByteSource& source, const std::string& name);
  void DropIdleNotebooks(std::vector<InputSummary>& inputs);
  template <typename Import>
  InputSummary ReadTracker(const std::string& name, Import import);

  Observations observations_;
  std::vector<std::pair<std::string, size_t>> traces_;  // With the index of its segment.
  std::set<std::string> tracker_files_;
  std::set<std::string> idle_notebooks_;  // Those that a folder offered, and that show no training.
};

}  // namespace paceline
