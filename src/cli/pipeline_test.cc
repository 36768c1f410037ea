// From bytes to report, on every fixture, in one process.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "base/decoding.h"
#include "diagnosis/diagnose.h"
#include "importers/scanner.h"
#include "ingest/runs.h"
#include "report/json.h"
#include "report/terminal.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Contents(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::vector<fs::path> InputsUnder(const fs::path& folder) {
  std::vector<fs::path> inputs;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(PACELINE_CASES / folder)) {
    if (entry.is_regular_file() && entry.path().native().find("/input/") != std::string::npos)
      inputs.push_back(entry.path());
  }
  std::ranges::sort(inputs);
  return inputs;
}

Study StudyOf(const std::string& bytes, size_t chunk_bytes = 1 << 20) {
  Observations observations;
  Segmenter segmenter("input", observations);
  ScanResult result = ScanText(*Decode(OpenMemory(bytes, chunk_bytes)), segmenter, bytes.size());
  segmenter.Finish(result.limits);
  return MakeStudy(MakeRuns(std::move(observations), {}));
}

Study Fixture(const std::string& name) { return StudyOf(Contents(InputsUnder("formats/" + name).at(0))); }

template <typename T, typename Describe>
auto Listed(const Facts& facts, Describe describe) {
  std::vector<std::invoke_result_t<Describe, T>> list;
  for (const Fact<T>& fact : facts.Of<T>()) list.push_back(describe(fact.value));
  return list;
}

TEST(Pipeline, GivesTheSameReportAtAnyChunkSize) {
  for (const fs::path& path : InputsUnder("formats")) {
    // The first kilobytes arrive as one chunk whatever the source, so the file must lie beyond them.
    const std::string bytes = std::string(4096, '\n') + Contents(path);
    const std::string whole = RenderJson(Diagnose(StudyOf(bytes)));
    for (const size_t chunk_bytes : {1, 7, 1000})
      EXPECT_EQ(RenderJson(Diagnose(StudyOf(bytes, chunk_bytes))), whole) << path;
  }
}

TEST(Pipeline, SurvivesCutsAndDamage) {
  constexpr std::array<std::string_view, 10> kSplices = {
      "0", "-1", "99999999999999999999", "nan", "\n", "\x1b[", "\xff", "[", "/", ""};
  std::mt19937 random(1);
  for (const fs::path& path : InputsUnder("")) {
    for (int round = 0; round < 4; ++round) {
      std::string bytes = Contents(path);
      for (int i = 0; i < 8 * round; ++i)
        bytes.replace(random() % (bytes.size() + 1), random() % 6, kSplices[random() % kSplices.size()]);
      if (round % 2 == 0) bytes.resize(random() % (bytes.size() + 1));
      const Report report = Diagnose(StudyOf(bytes));
      EXPECT_THAT(RenderJson(report), HasSubstr("\"verdict\"")) << path;
      EXPECT_EQ(RenderTerminal(report, false).find('\x1b'), std::string::npos) << path;
    }
  }
}

TEST(Formats, EnvironmentsAndPackageLists) {
  const Study collected = Fixture("collect-env");
  EXPECT_EQ(collected.runs.at(0).facts.Value(kTorch), "2.13.0");
  EXPECT_EQ(collected.runs.at(0).facts.Value("CUDA"), "");
  EXPECT_EQ(collected.machine.Value(Measure::kCpus), 2);
  const Study conda = Fixture("conda-list");
  EXPECT_EQ(conda.runs.at(0).facts.Value(kTorch), "2.1.2");
  EXPECT_EQ(conda.runs.at(0).facts.Value(kNccl), "2.19.4.1");
  EXPECT_EQ(Fixture("pip-list").runs.at(0).facts.Value(kTorch), "2.13.0");
  const Study frozen = Fixture("pip-freeze");
  EXPECT_EQ(frozen.runs.at(0).facts.Value(kTorch), "");
  EXPECT_EQ(frozen.runs.at(0).facts.Value("torchmetrics"), "1.9.0");
}

TEST(Formats, NetworkTools) {
  const auto address = [](const Interface& card) { return card.name + " " + card.address; };
  for (const char* name : {"ip-addr", "ip-addr-json"})
    EXPECT_THAT(Listed<Interface>(Fixture(name).machine, address), Contains("eth0 192.0.2.1"));
  EXPECT_THAT(
      Listed<Interface>(Fixture("ethtool-gigabit").machine, [](const Interface& card) { return card.bits_per_second; }),
      ElementsAre(1e9));
  EXPECT_THAT(Listed<RdmaDevice>(Fixture("ibstat").machine, [](const RdmaDevice& port) { return port.active; }),
              ElementsAre(true, false));
  const auto aliases = Listed<HostAlias>(Fixture("hosts-file").machine,
                                         [](const HostAlias& alias) { return alias.name + " " + alias.address; });
  EXPECT_THAT(aliases, Contains("node-a 127.0.1.1"));
  EXPECT_THAT(aliases, testing::Not(Contains("node-a 10.0.0.5")));
}

TEST(Formats, NvidiaSmi) {
  const Study table = Fixture("nvidia-smi-table");
  EXPECT_THAT(Listed<GpuState>(table.machine, [](const GpuState& gpu) { return gpu.utilization_percent; }),
              ElementsAre(98, 0));
  EXPECT_THAT(Listed<GpuProcess>(table.machine, [](const GpuProcess& process) { return process.pid; }),
              ElementsAre(4100));
  const GpuState hot = Fixture("nvidia-smi-query-throttled").machine.Of<GpuState>().at(0).value;
  EXPECT_EQ(std::tuple(hot.clock_mhz, hot.max_clock_mhz, hot.celsius, hot.slowed, hot.power_capped),
            std::tuple(645, 2100, 96, true, false));
  EXPECT_THAT(
      Listed<GpuState>(Fixture("nvidia-smi-csv-nounits").machine, [](const GpuState& gpu) { return gpu.pcie_width; }),
      ElementsAre(16, 16, 1, 16));
  const auto paths = Listed<GpuPath>(Fixture("nvidia-smi-topo").machine, [](const GpuPath& path) { return path.kind; });
  EXPECT_THAT(paths, ElementsAre("NV4", "SYS", "SYS", "SYS", "SYS", "PIX"));
}

TEST(Formats, LspciAndTop) {
  EXPECT_EQ(Fixture("lspci").machine.Of<RdmaDevice>().size(), 1);
  const Study verbose = Fixture("lspci-verbose");
  EXPECT_FALSE(verbose.machine.Has(EventKind::kAcsEnabled));
  EXPECT_THAT(Listed<GpuState>(verbose.machine, [](const GpuState& gpu) { return gpu.pcie_width; }), ElementsAre(16));
  EXPECT_EQ(Fixture("top").machine.Value(Measure::kLoadAverage), 1.71);
}

}  // namespace
}  // namespace paceline
