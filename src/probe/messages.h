#pragma once

#include <optional>
#include <vector>

#include "control/channel.h"
#include "model/probe.h"
#include "recording/format.h"

namespace paceline {

using Records = std::vector<Record>;

// Before a peer has shown who it is.
constexpr size_t kLongestGreetingBytes = 2048;
constexpr size_t kLongestAnswerBytes = 256 << 10;  // Of one host to one order.
constexpr size_t kLongestOrderBytes = 32 << 20;    // The whole probe.

// As messages of any length, and then an empty one.
void SendRecords(Channel& channel, const Records& records, Deadline deadline);
Records ReceiveRecords(Channel& channel, Deadline deadline, size_t longest_bytes);

void SendRecord(Channel& channel, const Record& record, Deadline deadline);
Record ReceiveRecord(Channel& channel, Deadline deadline);

struct Dialled {
  Contact result;
  std::optional<Channel> channel;
};
// One attempt, at an address in digits. It sends nothing: our listeners speak first.
Dialled Dial(const std::string& address, int port, Packets packets = Packets::kSmall);

}  // namespace paceline
