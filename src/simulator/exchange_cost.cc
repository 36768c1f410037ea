#include "simulator/exchange_cost.h"

#include <algorithm>
#include <cmath>

namespace paceline {

double RingBytes(double bytes, int ranks) { return ranks < 2 ? 0 : 2.0 * (ranks - 1) / ranks * bytes; }

// Each of the two trees carries half of the bytes along each of its edges, and a host has up to four edges in all.
double TreeBytes(double bytes, int hosts) {
  constexpr int kMostEdges = 4;
  return bytes / 2 * std::min(hosts, kMostEdges);
}

double TransferSeconds(double bytes, double bits_per_second) { return bytes * 8 / bits_per_second; }

double EthernetGoodput(double nominal_bits_per_second) {
  constexpr double kPayloadShare = 1448.0 / 1538;  // Of a frame at MTU 1500, with TCP timestamps.
  return nominal_bits_per_second * kPayloadShare;
}

double PcieBitsPerSecond(double generation, double lanes) {
  constexpr double kThirdGenerationLaneBits = 6.4e9;  // 8 GT/s less encoding and packet headers.
  return kThirdGenerationLaneBits * std::exp2(generation - 3) * lanes;
}

}  // namespace paceline
