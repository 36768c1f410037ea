#include "base/network_names.h"

#include <gtest/gtest.h>

namespace paceline {
namespace {

TEST(NcclInterfaceFilter, ItemsArePrefixes) {
  EXPECT_TRUE(NcclAccepts("eth1", "eth10"));
  EXPECT_TRUE(NcclAccepts("ib,eth", "eth0"));
  EXPECT_FALSE(NcclAccepts("en0", "eno1"));
}

TEST(NcclInterfaceFilter, SignsApplyToTheWholeList) {
  EXPECT_FALSE(NcclAccepts("^lo,docker0", "docker0"));
  EXPECT_TRUE(NcclAccepts("^lo,docker0", "veth12"));
  EXPECT_FALSE(NcclAccepts("=eth1", "eth10"));
  EXPECT_TRUE(NcclAccepts("^=eth1", "eth10"));
}

}  // namespace
}  // namespace paceline
