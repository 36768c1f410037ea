// The files that `paceline run` writes, one for each process.

#include <utility>

#include "importers/job/record_importer.h"
#include "importers/job/recorded_process.h"
#include "importers/registry.h"

namespace paceline {
namespace {

class RecordingImporter : public RecordImporter {
 public:
  RecordingImporter() : RecordImporter(kRecordingMagic, kRecordingVersion, "recording") {}

 private:
  void Add(const Line& line, const Record& record) override { process_.Add(line, record); }
  void Complete(const Line& /*header*/) override { std::exchange(process_, {}).Complete(); }

  RecordedProcess process_;
};

}  // namespace

std::unique_ptr<Importer> MakeRecordingImporter() { return std::make_unique<RecordingImporter>(); }

}  // namespace paceline
