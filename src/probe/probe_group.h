#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "probe/participant.h"
#include "probe/rendezvous.h"

namespace paceline {

// The coordinator's view of the hosts that joined the rendezvous, with all their answers. It is host 0 itself.
class ProbeGroup {
 public:
  ProbeGroup(const ProbeOptions& options, Rendezvous rendezvous);

  // Gives every host its order at once; an empty one makes it wait. A host that does not answer in time is lost.
  void Ask(std::chrono::milliseconds wait, const std::function<Records(size_t host)>& order_for);
  // Sends every worker the result.
  void SendResult();

  const Records& records() const { return records_; }
  const Probe& probe() const { return probe_; }
  size_t size() const { return slots_.size(); }
  bool IsLost(size_t host) const { return probe_.hosts[host].rendezvous == Contact::kLost; }
  int PortOf(size_t host) const { return slots_[host].port; }

 private:
  struct Slot {
    std::optional<Channel> channel;
    int port = 0;
  };

  void AddHost(const Record& hello, const Record& rendezvous, std::optional<Channel> channel);
  void Add(size_t host, Record record);

  Participant own_;
  std::vector<Slot> slots_;
  Records records_;
  Probe probe_;
};

// Obeys the coordinator until it sends the result. Empty if it was lost before that.
std::optional<Records> Follow(const ProbeOptions& options, Channel& coordinator);

}  // namespace paceline
