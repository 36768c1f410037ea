#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "model/rank_state.h"

namespace paceline {

// What is kept of one rank's Flight Recorder dump.
struct FlightRecord {
  RankState state;  // The peer of a send or a receive is still an index in its group.
  std::string nccl_version;
  std::map<std::string, int64_t> group_ids;   // Its process's own numbers for the groups that have entries.
  std::map<int64_t, int64_t> enqueued_by_id;  // For the groups that have no entries, whose names are not known.

  size_t CountPending() const {
    size_t pending = 0;
    for (const Call& call : state.calls) pending += call.state == CallState::kPending;
    return pending;
  }
};

using SharedFlightRecord = std::shared_ptr<const FlightRecord>;

}  // namespace paceline
