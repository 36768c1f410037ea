// Puts into words where each rank of a standstill is.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "analysis/standstill.h"
#include "base/python_frames.h"

namespace paceline {
namespace {

const char* StateOf(const Standstill& standstill, int rank) {
  if (standstill.unheard.contains(rank)) return "unheard";
  const WatchedRank& own = *standstill.ranks.at(rank);
  if (own.life == Life::kStopped) return "stopped";
  if (standstill.waits.contains(rank)) return "waiting";
  return own.life == Life::kEnded ? "ended" : own.holds_gil ? "holding-gil" : "elsewhere";
}

}  // namespace

std::string Describe(const WatchedCall& call) {
  std::string text = call.bytes > 0 ? fmt::format("{} of {:.0f} bytes", call.name, call.bytes) : call.name;
  if (call.from) text += fmt::format(" from rank {}", *call.from);
  if (call.to) text += fmt::format(" to rank {}", *call.to);
  return text;
}

bool WaitsForLoader(const WatchedRank& rank) {
  return std::ranges::any_of(rank.stack, [](const std::string& frame) {
    return Contains(frame, "/dataloader.py") && frame.ends_with("_get_data");
  });
}

bool IsInDebugger(const WatchedRank& rank) {
  return std::ranges::any_of(rank.stack, [](const std::string& frame) { return Contains(frame, "/pdb.py:"); });
}

const std::string* UsersFrameOf(const WatchedRank& rank) {
  const auto frame = std::ranges::find_if(rank.stack, [](const std::string& text) { return IsUsersFrame(text); });
  return frame == rank.stack.end() ? nullptr : &*frame;
}

std::string Standstill::AccountOf(int rank) const {
  if (unheard.contains(rank)) return "has not been heard from";
  const WatchedRank& own = *ranks.at(rank);
  const std::string* frame = UsersFrameOf(own);
  const WatchedCall* latest = LatestCall(own);
  const std::string place = frame != nullptr ? ", at " + *frame
                            : latest != nullptr && !latest->line.empty()
                                ? fmt::format(", last seen in {} at {}", latest->name, latest->line)
                                : "";
  if (own.life == Life::kStopped) return "is stopped by a signal or a debugger" + place;
  if (const auto wait = waits.find(rank); wait != waits.end()) {
    const WatchedCall* call = wait->second;
    const char* verb = own.life == Life::kEnded ? "waited" : "waits";
    if (call == nullptr)
      return fmt::format("{} {}{}", verb,
                         own.awaits_work ? "for an asynchronous operation" : "inside torch.distributed", place);
    return fmt::format("{} {} {}{}{}", verb, call->is_inside ? "in" : "for",
                       call->name == kExchangeCall ? "backward's exchange of gradients" : Describe(*call),
                       call->members.empty() ? "" : " in group " + call->group,
                       call->line.empty() ? "" : ", called at " + call->line);
  }
  if (own.life == Life::kEnded) {
    return (own.signal > 0  ? fmt::format("was ended by signal {} ({})", own.signal, strsignal(own.signal))
            : own.exit_code ? fmt::format("exited with status {}", *own.exit_code)
                            : "has ended") +
           place;
  }
  if (IsInDebugger(own)) return "is in the debugger" + place;
  if (WaitsForLoader(own)) return "waits for its DataLoader's workers" + place;
  return (own.holds_gil ? "is busy and holds the GIL" : "is in no collective") + place;
}

std::vector<RankPlace> Standstill::Places() const {
  std::vector<RankPlace> places;
  for (const auto& [rank, own] : ranks) {
    const WatchedCall* call = waits.contains(rank) ? waits.at(rank) : nullptr;
    places.push_back({rank, own->host, own->pid, StateOf(*this, rank), call == nullptr ? "" : call->name,
                      AccountOf(rank), own->stack});
  }
  for (const int rank : unheard)
    places.push_back({.rank = rank, .state = StateOf(*this, rank), .account = AccountOf(rank)});
  std::ranges::sort(places, {}, &RankPlace::rank);
  return places;
}

}  // namespace paceline
