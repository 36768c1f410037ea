#include "targets.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

namespace paceline {
namespace {

namespace fs = std::filesystem;

// A short and seeded run of each target. Most faults show only under the sanitizers, as scripts/sanitize runs it.
TEST(FuzzTargets, TakeOurOwnFilesWithPiecesMovedAbout) {
  std::mt19937 random(1);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(PACELINE_CASES "/../recordings")) {
    if (!entry.is_regular_file()) continue;
    std::ostringstream file;
    file << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    std::string bytes = file.str();
    for (int round = 0; round < 8; ++round) {
      for (const auto& [name, target] : FuzzTargets()) EXPECT_NO_THROW(target(bytes)) << name << entry.path();
      bytes.replace(random() % bytes.size(), random() % 20, bytes.substr(random() % bytes.size(), random() % 40));
    }
  }
}

}  // namespace
}  // namespace paceline
