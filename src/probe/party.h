#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "probe/meeting.h"
#include "probe/participant.h"

namespace paceline {

// The hosts that have met, as their leader sees them, and all that they have answered. The leader is host 0.
class Party {
 public:
  Party(const ProbeOptions& options, Meeting meeting);

  // Gives every host its order at once; an empty one makes it wait. A host that does not answer in time is lost.
  void Ask(std::chrono::milliseconds wait, const std::function<Records(size_t host)>& order_for);
  // Sends every guest the result.
  void Dismiss();

  const Records& records() const { return records_; }
  const Probe& probe() const { return probe_; }
  size_t size() const { return seats_.size(); }
  bool IsLost(size_t host) const { return probe_.hosts[host].meeting == Contact::kLost; }
  int PortOf(size_t host) const { return seats_[host].port; }

 private:
  struct Seat {
    std::optional<Channel> channel;
    int port = 0;
  };

  void AddHost(const Record& hello, const Record& meeting, std::optional<Channel> channel);
  void Add(size_t host, Record record);

  Participant own_;
  std::vector<Seat> seats_;
  Records records_;
  Probe probe_;
};

// Obeys the leader until it sends the result. Empty if it was lost before that.
std::optional<Records> Follow(const ProbeOptions& options, Channel& leader);

}  // namespace paceline
