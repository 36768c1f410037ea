// The file in which the watchdog of `paceline run` notes where its ranks stand.

#include <utility>

#include "importers/job/record_importer.h"
#include "importers/registry.h"
#include "recording/watch_format.h"

namespace paceline {
namespace {

class WatchImporter : public RecordImporter {
 public:
  WatchImporter() : RecordImporter(kWatchMagic, kWatchVersion, "watchdog") {}

 private:
  void Add(const Line& line, const Record& record) override {
    if (const auto limit = reader_.Add(record, line.sink->SourceOf(line.origin.line, line.origin.text)))
      line.limits->Note("a snapshot of", limit->most, limit->unit);
  }

  void Complete(const Line& header) override {
    const WatchReader reader = std::exchange(reader_, {});
    if (!reader.watch().ranks.empty()) header.Emit(std::make_shared<const Watch>(reader.watch()));
  }

  WatchReader reader_;
};

}  // namespace

std::unique_ptr<Importer> MakeWatchImporter() { return std::make_unique<WatchImporter>(); }

}  // namespace paceline
