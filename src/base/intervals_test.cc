#include "base/intervals.h"

#include <bitset>

#include "base/property_test_support.h"

namespace paceline {
namespace {

constexpr int kMoments = 64;
using Moments = std::bitset<kMoments>;

std::pair<Intervals, Moments> AnySet() {
  std::pair<Intervals, Moments> set;
  for (int count = *rc::gen::inRange(0, 8); count > 0; --count) {
    const int start = *rc::gen::resize(100, rc::gen::inRange(0, kMoments - 12));
    const int end = start + *rc::gen::resize(100, rc::gen::inRange(0, 12));
    set.first.Add(start, end);
    for (int moment = start; moment < end; ++moment) set.second.set(moment);
  }
  set.first.Close();
  return set;
}

TEST(Intervals, BehaveAsSetsOfMoments) {
  ExpectProperty([] {
    const auto [a, in_a] = AnySet();
    const auto [b, in_b] = AnySet();
    RC_ASSERT(a.Union(b).Length() == static_cast<int64_t>((in_a | in_b).count()));
    RC_ASSERT(a.Without(b).Length() == static_cast<int64_t>((in_a & ~in_b).count()));
    for (int moment = 0; moment < kMoments; ++moment)
      RC_ASSERT(a.LengthIn({moment, moment + 1}) == int64_t{in_a[moment]});
  });
}

}  // namespace
}  // namespace paceline
