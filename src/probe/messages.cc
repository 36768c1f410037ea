#include "probe/messages.h"

#include <algorithm>
#include <cerrno>

#include "host/interfaces.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

// Room for two repeats of the first packet, and for the kernel to give up on a neighbour.
constexpr auto kDialWait = 3500ms;
// Even an empty field takes 64 bytes once it is parsed, so their number is bounded too.
constexpr size_t kBytesPerField = 16;

Contact Classify(int error, const std::string& address) {
  if (error == 0) return Contact::kName;
  if (error == ECONNREFUSED) return Contact::kRefused;
  if (error == ENETUNREACH || error == EADDRNOTAVAIL || error == EAFNOSUPPORT) return Contact::kRoute;
  // A firewall's rejection and a host that is not there give the same error.
  const Neighbour neighbour = NeighbourAt(address);
  return neighbour == Neighbour::kAnswers  ? Contact::kBlocked
         : neighbour == Neighbour::kSilent ? Contact::kRoute
                                           : Contact::kFiltered;
}

}  // namespace

void SendRecords(Channel& channel, const Records& records, Deadline deadline) {
  const std::string text = FormatRecords(records);
  for (size_t start = 0; start < text.size(); start += kLongestAnswerBytes)
    channel.Send(std::string_view(text).substr(start, kLongestAnswerBytes), deadline);
  channel.Send("", deadline);
}

Records ReceiveRecords(Channel& channel, Deadline deadline, size_t longest_bytes) {
  std::string text;
  size_t fields = 0;
  for (std::string part; !(part = channel.Receive(deadline, kLongestAnswerBytes)).empty();) {
    fields += std::ranges::count_if(part, [](char c) { return c == '\t' || c == '\n'; });
    if ((text += part).size() > longest_bytes || fields > longest_bytes / kBytesPerField)
      throw Error("a peer sends more than a probe would");
  }
  return ParseRecords(text);
}

void SendRecord(Channel& channel, const Record& record, Deadline deadline) {
  channel.Send(FormatRecord(record), deadline);
}

Record ReceiveRecord(Channel& channel, Deadline deadline) {
  const Records records = ParseRecords(channel.Receive(deadline, kLongestGreetingBytes));
  return records.empty() ? Record() : records[0];
}

Dialled Dial(const std::string& address, int port, Packets packets) {
  try {
    return {Contact::kOk, Channel::Connect(address, port, In(kDialWait), packets)};
  } catch (const SocketError& error) {
    return {Classify(error.code(), address)};
  }
}

}  // namespace paceline
