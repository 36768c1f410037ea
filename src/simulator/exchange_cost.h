#pragma once

namespace paceline {

constexpr double kGradientBytesPerParameter = 4;  // DDP exchanges fp32 gradients, under autocast too.

// What a ring all-reduce of `bytes` among `ranks` sends through each link, and so out of each host: 2(n-1)/n of it.
double RingBytes(double bytes, int ranks);
// What NCCL's trees send out of the busiest host.
double TreeBytes(double bytes, int hosts);

double TransferSeconds(double bytes, double bits_per_second);

// The goodput of TCP on an Ethernet port of this nominal rate.
double EthernetGoodput(double nominal_bits_per_second);

// What one direction of a PCIe link carries in practice.
double PcieBitsPerSecond(double generation, double lanes);

}  // namespace paceline
