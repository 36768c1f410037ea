// Puts into words where each rank of a hang is.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "analysis/hang/hang.h"
#include "base/python_frames.h"

namespace paceline {
namespace {

const char* StateOf(const Hang& hang, int rank) {
  if (!hang.ranks.contains(rank)) return "unheard";
  const RankState& own = hang.ranks.at(rank);
  if (own.life == Life::kStopped) return "stopped";
  if (hang.waits.contains(rank)) return "waiting";
  return own.life == Life::kEnded ? "ended" : own.holds_gil ? "holding-gil" : "elsewhere";
}

std::string PlaceOf(const RankState& rank) {
  const auto frame = std::ranges::find_if(rank.stack, [](const std::string& text) { return IsUsersFrame(text); });
  if (frame != rank.stack.end()) return ", at " + *frame;
  const Call* latest = rank.LatestCall();
  return latest == nullptr || latest->line.empty()
             ? ""
             : fmt::format(", last seen in {} at {}", latest->operation, latest->line);
}

std::string CalledAt(const Call& call) { return call.line.empty() ? "" : ", called at " + call.line; }

}  // namespace

std::string SignatureOf(const Call& call) {
  std::string text = call.payload.empty() ? call.operation : call.operation + " of " + call.payload;
  if (call.from) text += fmt::format(" from rank {}", *call.from);
  if (call.to) text += fmt::format(" to rank {}", *call.to);
  return text;
}

bool WaitsForLoader(const RankState& rank) {
  return std::ranges::any_of(rank.stack, [](const std::string& frame) {
    return Contains(frame, "/dataloader.py") && frame.ends_with("_get_data");
  });
}

bool IsInDebugger(const RankState& rank) {
  return std::ranges::any_of(rank.stack, [](const std::string& frame) { return Contains(frame, "/pdb.py:"); });
}

std::string Hang::Describe(int rank, const Call& call) const {
  std::string text = call.operation == kExchangeCall ? "backward's exchange of gradients" : SignatureOf(call);
  if (has_backend_names && call.sequence && !call.IsPointToPoint())
    text = fmt::format("collective {}{}", *call.sequence, text.empty() ? "" : " (" + call.operation + ")");
  if (text.empty()) text = "a collective";
  const auto group = ranks.at(rank).groups.find(call.group);
  if (group == ranks.at(rank).groups.end() || call.group == kDefaultGroup) return text;
  const std::string& description = group->second.description;
  if (!description.empty() && description != "undefined") return fmt::format("{} in group {}", text, description);
  return has_backend_names || !group->second.members.empty() ? fmt::format("{} in group {}", text, call.group) : text;
}

Source Hang::SourceOf(const RankCall& wait) const {
  const Source& own = ranks.at(wait.rank).source;
  if (!wait.call) return own;
  if (!wait.call->source.file.empty()) return wait.call->source;
  return {own.file, 0, Describe(wait.rank, *wait.call) + CalledAt(*wait.call)};
}

std::string Hang::AccountOf(int rank) const {
  if (!ranks.contains(rank)) return "has not been heard from";
  const RankState& own = ranks.at(rank);
  const std::string place = PlaceOf(own);
  if (own.life == Life::kStopped) return "is stopped by a signal or a debugger" + place;
  if (const auto call = stalled.find(rank); call != stalled.end()) {
    return fmt::format("is still in {}{}. That has ended for its peers, so its GPU has stopped or failed",
                       Describe(rank, call->second), CalledAt(call->second));
  }
  if (const auto wait = waits.find(rank); wait != waits.end()) {
    const std::optional<Call>& call = nearest_wait && nearest_wait->rank == rank ? nearest_wait->call : wait->second;
    const char* verb = own.life == Life::kEnded ? "waited" : "waits";
    if (!call)
      return fmt::format("{} {}{}", verb,
                         own.awaits_work ? "for an asynchronous operation" : "inside torch.distributed", place);
    if (call->state == CallState::kRaised && own.life == Life::kUnknown) verb = "timed out";
    return fmt::format("{} {} {}{}", verb, call->state == CallState::kReturned ? "for" : "in", Describe(rank, *call),
                       CalledAt(*call));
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

std::vector<RankPlace> Hang::Places() const {
  std::vector<RankPlace> places;
  for (const auto& [rank, own] : ranks) {
    const bool has_call = waits.contains(rank) && waits.at(rank);
    places.push_back({rank, own.host, own.pid, StateOf(*this, rank), has_call ? waits.at(rank)->operation : "",
                      AccountOf(rank), own.stack});
  }
  for (const int rank : unheard)
    places.push_back({.rank = rank, .state = StateOf(*this, rank), .account = AccountOf(rank)});
  std::ranges::sort(places, {}, &RankPlace::rank);
  return places;
}

}  // namespace paceline
