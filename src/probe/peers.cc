#include "probe/peers.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <thread>

#include "base/statistics.h"
#include "control/secrets.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kAnswerWait = 3s;
constexpr auto kTick = 100ms;
constexpr auto kDrainPause = 50ms;  // For the queues that the transfer before has filled.
constexpr size_t kMostPings = 21;
constexpr auto kLongestPinging = 300ms;
// TCP's slow start and a shaper's burst lie in the warm-up, which is not counted.
constexpr double kShortestWarmUpSeconds = 0.3;
constexpr double kLongestWarmUpSeconds = 2;
constexpr double kWarmUpRoundTrips = 20;
constexpr auto kWindow = 1s;
constexpr size_t kChunkBytes = 256 << 10;

double SecondsSince(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// Returns the bytes read, or -1 at the end of the stream.
double Discard(const Channel& channel, std::vector<char>& buffer, Deadline deadline) {
  if (!channel.HasInput(deadline)) return 0;
  const ssize_t count = recv(channel.socket().get(), buffer.data(), buffer.size(), 0);
  return count > 0 ? static_cast<double>(count) : count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

void ReceiveStream(Channel& channel, double warm_up_seconds) {
  std::vector<char> buffer(kChunkBytes);
  const auto read_until = [&](Deadline deadline) {
    double bytes = 0;
    for (double count = 0; !HasPassed(deadline) && (count = Discard(channel, buffer, deadline)) >= 0;) bytes += count;
    return bytes;
  };
  read_until(In(std::chrono::milliseconds(static_cast<int>(1000 * std::min(warm_up_seconds, kLongestWarmUpSeconds)))));
  const Clock::time_point start = Clock::now();
  const double bytes = read_until(start + kWindow);
  SendRecord(channel, Record{"received"}.Add("mbit", 8 * bytes / SecondsSince(start) / 1e6), In(kAnswerWait));
  read_until(In(kAnswerWait));
}

void Serve(Channel& channel, const std::string& key, const std::string& host, const std::atomic<bool>& stopping) {
  const auto next = [&] {
    for (const Deadline deadline = In(kAnswerWait); !stopping && !HasPassed(deadline);) {
      if (channel.HasInput(In(kTick))) return ReceiveRecord(channel, deadline);
    }
    return Record();
  };
  const std::string challenge = RandomName(32);
  SendRecord(channel, Record{"peer"}.Add("proof", Prove(key, host)).Add("challenge", challenge), In(kAnswerWait));
  if (!IsProof(next().Text("proof"), key, "dialler " + challenge)) return;
  Record request = next();
  for (size_t i = 0; i < kMostPings && request.type == "ping"; ++i) {
    SendRecord(channel, request, In(kAnswerWait));
    request = next();
  }
  if (request.type == "stream") ReceiveStream(channel, request.Number("warm_up"));
}

Dialled Connect(const Peer& peer, Packets packets) {
  Dialled dialled = Dial(peer.address, peer.port, packets);
  if (!dialled.channel) return dialled;
  try {
    const Record greeting = ReceiveRecord(*dialled.channel, In(kAnswerWait));
    if (!IsProof(greeting.Text("proof"), peer.key, peer.host)) return {Contact::kStranger};
    SendRecord(*dialled.channel,
               Record{"dialler"}.Add("proof", Prove(peer.key, "dialler " + greeting.String("challenge"))),
               In(kAnswerWait));
    return dialled;
  } catch (const Error&) {
    return {Contact::kStranger};
  }
}

double RoundTripSeconds(Channel& channel) {
  std::vector<double> trips;
  for (const Deadline deadline = In(kLongestPinging);
       trips.size() < 3 || (trips.size() < kMostPings && !HasPassed(deadline));) {
    const Clock::time_point start = Clock::now();
    SendRecord(channel, {"ping"}, In(kAnswerWait));
    ReceiveRecord(channel, In(kAnswerWait));
    trips.push_back(SecondsSince(start));
  }
  return Median(trips);
}

// Sends until the peer reports what it has received. Returns megabits a second.
double SendStream(Channel& channel, double round_trip_seconds) {
  const double warm_up = std::max(kShortestWarmUpSeconds, kWarmUpRoundTrips * round_trip_seconds);
  SendRecord(channel, Record{"stream"}.Add("warm_up", warm_up), In(kAnswerWait));
  const linger drop_the_rest{1, 0};
  setsockopt(channel.socket().get(), SOL_SOCKET, SO_LINGER, &drop_the_rest, sizeof drop_the_rest);
  const std::string noise = RandomName(2 * kChunkBytes);  // A VPN might compress zeros.
  const Deadline deadline = In(2 * kAnswerWait);
  while (!HasPassed(deadline) && channel.socket().Await(POLLIN | POLLOUT, deadline) && !channel.HasInput(In(0s)))
    send(channel.socket().get(), noise.data(), kChunkBytes, MSG_NOSIGNAL);
  return ReceiveRecord(channel, deadline).Number("mbit");
}

}  // namespace

PeerService::PeerService(const std::string& key, const std::string& host) {
  listener_.Open();
  server_.emplace(listener_,
                  [key, host](Channel channel, const auto& stopping) { Serve(channel, key, host, stopping); });
}

Contact TryToReach(const Peer& peer) { return Connect(peer, Packets::kSmall).result; }

bool MeasureLink(const Peer& peer, Record& link) {
  std::this_thread::sleep_for(kDrainPause);
  try {
    for (const Packets packets : {Packets::kFull, Packets::kSmall}) {
      std::optional<Channel> channel = Connect(peer, packets).channel;
      if (!channel) return false;
      const double round_trip = RoundTripSeconds(*channel);
      const double megabits = SendStream(*channel, round_trip);
      if (megabits == 0 && packets == Packets::kFull) continue;
      link.Add("mbit", megabits).Add("rtt_us", std::round(round_trip * 1e6));
      if (packets == Packets::kSmall && megabits > 0) link.Add("small_packets", 1);
      break;
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace paceline
