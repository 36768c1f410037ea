#pragma once

#include <optional>

#include "probe/options.h"
#include "probe/peers.h"
#include "probe/torch_trials.h"

namespace paceline {

// Does what the coordinator asks of one host. An order is a fixed word with numbers and addresses, never a command.
class Participant {
 public:
  explicit Participant(const ProbeOptions& options);

  // The first record is the order, and the rest is what it needs. The answer does not name this host.
  Records Obey(const Records& order);

 private:
  Records TryAddresses(const Records& order) const;
  Records Measure(const Record& order) const;
  Records AllReduce(const Records& order) const;

  const ProbeOptions& options_;
  std::vector<GpuMonitor> gpus_;
  TorchTrials torch_;

  std::string key_;
  std::optional<PeerService> service_;
};

}  // namespace paceline
