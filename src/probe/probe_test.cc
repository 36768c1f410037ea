#include <gtest/gtest.h>

#include <fstream>
#include <set>

#include "launch/run_folder.h"
#include "probe/schedule.h"
#include "probe/survey.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

TEST(ScheduleLinks, NoHostIsInTwoTransfersAndEachPairGoesBothWays) {
  for (size_t hosts = 2; hosts <= 40; ++hosts) {
    std::set<std::pair<size_t, size_t>> pairs;
    std::vector<size_t> partners(hosts);
    for (const Round& round : ScheduleLinks(hosts)) {
      std::set<size_t> busy;
      EXPECT_TRUE(hosts > kMostHostsMeasuredAlone || round.size() == 1);
      for (const auto& [from, to] : round) {
        EXPECT_TRUE(busy.insert(from).second && busy.insert(to).second && pairs.emplace(from, to).second) << hosts;
        ++partners.at(from);
      }
    }
    for (const auto& [from, to] : pairs) EXPECT_TRUE(pairs.contains({to, from}));
    for (const size_t count : partners) EXPECT_GE(count, hosts <= kMostPartners + 1 ? hosts - 1 : kMostPartners - 1);
    EXPECT_LE(ScheduleLinks(hosts).size(), 2 * kMostPartners);
  }
}

TEST(SurveyRdma, ReadsThePortsAndMissesTheDeviceFiles) {
  const fs::path root = MakeRunFolder(testing::TempDir());
  const fs::path port = root / "sys/class/infiniband/mlx5_0/ports/1";
  EXPECT_TRUE(SurveyRdma(root).empty());
  fs::create_directories(port);
  std::ofstream(port / "state") << "4: ACTIVE\n";
  std::ofstream(port / "rate") << "100 Gb/sec (4X EDR)\n";
  EXPECT_EQ(FormatRecords(SurveyRdma(root)),
            "rdma\tdevice=mlx5_0:1\tactive=1\trate=100 Gb/sec (4X EDR)\nverbs\tlacks=files\n");
  fs::remove_all(root);
}

}  // namespace
}  // namespace paceline
