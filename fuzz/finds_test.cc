#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "targets.h"

namespace paceline {
namespace {

// Most show only under the sanitizers, with which scripts/sanitize runs this.
TEST(Fuzz, WhatWasFoundStaysMended) {
  int finds = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(PACELINE_CASES "/../fuzz-finds")) {
    if (!entry.is_regular_file()) continue;
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    EXPECT_NO_THROW(FuzzTargets().at(entry.path().parent_path().filename())(bytes.str())) << entry.path();
    ++finds;
  }
  EXPECT_GT(finds, 0);
}

}  // namespace
}  // namespace paceline
