#include "probe/schedule.h"

#include <algorithm>

namespace paceline {

// A round-robin tournament: the last slot stays, and the others rotate. With an odd count, that slot is empty.
std::vector<Round> ScheduleLinks(size_t hosts) {
  if (hosts < 2) return {};
  const size_t rotating = hosts % 2 == 0 ? hosts - 1 : hosts;
  const size_t turns = std::min(rotating, kMostPartners);
  std::vector<Round> rounds;
  for (size_t number = 0; number < turns; ++number) {
    const size_t turn = number * rotating / turns;
    Round there;
    if (rotating < hosts) there.emplace_back(turn, rotating);
    for (size_t i = 1; i <= rotating / 2; ++i)
      there.emplace_back((turn + i) % rotating, (turn + rotating - i) % rotating);
    Round back = there;
    for (auto& [from, to] : back) std::swap(from, to);
    for (const Round& round : {there, back}) {
      if (hosts > kMostHostsMeasuredAlone) rounds.push_back(round);
      for (size_t i = 0; hosts <= kMostHostsMeasuredAlone && i < round.size(); ++i) rounds.push_back({round[i]});
    }
  }
  return rounds;
}

}  // namespace paceline
