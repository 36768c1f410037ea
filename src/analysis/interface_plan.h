#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/probe.h"

namespace paceline {

// What is wrong with the interface that a library would pick, from the gravest.
enum class Fault {
  kNone,
  kMissing,
  kLoopbackName,
  kUnreachable,
  kPartlyUnreachable,  // The set-up would pass, but data may go by another interface.
  kUnreachableIfOld,   // NCCL's version is not known, and only those before 2.28 would pick it.
  kSlower,
};

struct Choice {
  std::vector<InterfaceAddress> picks;
  Fault fault = Fault::kNone;
  InterfaceAddress culprit;
  const Reach* failure = nullptr;
  bool is_never_dialled = false;  // So the job connects even if the pick is out of reach.
};

struct HostPlan {
  std::optional<InterfaceAddress> best;  // Empty if the others have no way to this host.
  std::vector<InterfaceAddress> usable;  // One address of each interface that all reach.
  const Reach* firewall = nullptr;       // A failure at the very address that the host used for the rendezvous.
  std::array<Choice, 2> choices;
  std::map<std::string, std::string> settings;  // The variables that would fix the faults.

  const Choice& operator[](Library library) const { return choices[static_cast<size_t>(library)]; }
};

// How far a library's choice bears on the job.
enum class Use { kUnused, kUnlikely, kLikely };
Use UseOf(const Probe& probe, Library library);

// The addresses of a host that the others should try.
std::vector<std::string> AddressesToTry(const ProbedHost& host);
// The rate to that network's card; 0 if it was not measured.
double CardRate(const Probe& probe, const InterfaceAddress& address);
// One for each host. They point into the probe.
std::vector<HostPlan> PlanInterfaces(const Probe& probe);

// Whether every host came, once, and none was lost.
bool HasJoined(const Probe& probe);
// `ok`, `hung` or `failed`, over all hosts; empty if no such all-reduce was tried.
std::string TrialResult(const Probe& probe, bool has_p2p_off);
// The links that fall far short of the others, the slowest first; and what the others carry.
std::pair<std::vector<const Transfer*>, double> SlowLinks(const Probe& probe);

}  // namespace paceline
