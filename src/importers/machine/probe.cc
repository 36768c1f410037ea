// The file that `paceline probe --out` writes.

#include "model/probe.h"

#include <map>
#include <utility>

#include "importers/job/record_importer.h"
#include "importers/machine/gpu_fields.h"
#include "importers/registry.h"
#include "recording/probe_format.h"

namespace paceline {
namespace {

class ProbeImporter : public RecordImporter {
 public:
  ProbeImporter() : RecordImporter(kProbeMagic, kProbeVersion, "probe") {}

 private:
  void Add(const Line& line, const Record& record) override {
    if (const size_t most = AddToProbe(record, line.sink->SourceOf(line.origin.line, line.origin.text), probe_))
      line.limits->Note("a list of", most, "`" + record.type + "` records");
    // A later sample was taken under load.
    if (record.type == "gpu") gpus_[{record.String("host"), record.Whole("index")}] = KeptLine(line);
    if (record.type == "gpu_path") line.Emit(GpuPath{record.Whole("a"), record.Whole("b"), record.String("kind")});
    if (record.type == "rdma") line.Emit(RdmaDevice{record.String("device"), record.Number("active") > 0});
  }

  void Complete(const Line& header) override {
    for (const auto& [place, kept] : std::exchange(gpus_, {})) {
      Line line = *kept;
      line.origin.scope.host = place.first;
      line.Emit(ToGpuState(ParseRecord(line.text)));
    }
    const auto emit = [&](const Source& source, const Link& link) {
      Line line = header.Quoting(source.text);
      line.origin.line = source.line;
      line.Emit(link);
    };
    for (const Transfer& link : probe_.links) {
      if (link.bits_per_second > 0)
        emit(link.source,
             {probe_.hosts[link.from].name, probe_.hosts[link.to].name, link.bits_per_second, link.latency_seconds});
    }
    const SharedProbe probe = std::make_shared<const Probe>(std::exchange(probe_, {}));
    if (probe->hosts.empty()) return;
    // NCCL may have used RDMA, which no TCP stream measures.
    for (const Trial& trial : probe->hosts[0].trials) {
      if (trial.backend == "nccl" && trial.bits_per_second > 0)
        emit(trial.source, {.from = "NCCL all-reduce",
                            .bits_per_second = trial.bits_per_second,
                            .inside_host = probe->hosts.size() == 1,
                            .from_collective = true});
    }
    header.Emit(probe);
  }

  Probe probe_;
  std::map<std::pair<std::string, int>, KeptLine> gpus_;
};

}  // namespace

std::unique_ptr<Importer> MakeProbeImporter() { return std::make_unique<ProbeImporter>(); }

}  // namespace paceline
