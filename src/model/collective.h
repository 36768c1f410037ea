#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/text.h"
#include "model/source.h"

namespace paceline {

// One rank's part in a collective, a send or a receive.
struct Collective {
  std::string operation;  // `all_reduce`; empty if unknown.
  std::string group;
  int group_size = 0;               // 0 if unknown.
  std::optional<int64_t> sequence;  // By the backend's count of the group's collectives.
  double bytes = 0;                 // 0 if unknown.
  // Where it was timed: in nanoseconds by its host's clock, and the number of its step.
  int64_t start = 0;
  int64_t duration = 0;
  int64_t step = 0;
  double value_bytes = 0;  // Of one element; 0 if unknown.

  bool IsPointToPoint() const { return operation.starts_with("send") || operation.starts_with("recv"); }
  // Whether it can end for one member only after all have called it.
  bool NeedsAllMembers() const { return ContainsAny(operation, {"all", "barrier", "reduce_scatter"}); }
  bool SizesMustAgree() const {
    return ContainsAny(operation, {"all_reduce", "allreduce", "broadcast", "_base", "into_tensor"}) &&
           !ContainsAny(operation, {"barrier", "sparse"});
  }
};

enum class CallState {
  kEnded,
  kReturned,  // The call has returned, but the collective goes on until every member has called it.
  kPending,   // The backend says that it has not ended.
  kInside,    // The rank is blocked in the call.
  kRaised,    // The rank was blocked in the call until it timed out or failed.
};

// The name under which DDP's own collectives are watched, since Python sees only the backward around them.
constexpr const char* kExchangeCall = "backward";

// A collective with the call that began it, as the account of a hang gives it.
struct Call : Collective {
  CallState state = CallState::kEnded;
  std::optional<int64_t> count = 1;  // Of the backend's collectives that it began. A backward begins several.
  std::string payload;               // `1024 Float`, only where the ranks must agree on it.
  std::optional<int> from;           // The root or the peer, as a rank of the job.
  std::optional<int> to;
  std::optional<int> index_in_group;  // The caller's.
  std::string line;                   // Of the user's code.
  Source source;

  bool Blocks() const { return state == CallState::kInside || state == CallState::kRaised; }
  std::optional<int> Peer() const { return !IsPointToPoint() ? std::nullopt : to ? to : from; }
};

}  // namespace paceline
