#include "probe/rendezvous.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <mutex>
#include <thread>

#include "base/units.h"
#include "control/secrets.h"
#include "control/server.h"
#include "host/host_facts.h"
#include "host/interfaces.h"
#include "recording/probe_format.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kGreetingWait = 3s;
constexpr auto kNameWait = 5s;
constexpr auto kTick = 20ms;
constexpr auto kRetryPeriod = 250ms;
constexpr size_t kChallengeDigits = 32;
// Each side's proof has its own label, so that it cannot be reflected. Other releases expect exactly these.
constexpr const char* kWorkerLabel = "guest ";
constexpr const char* kCoordinatorLabel = "leader ";

class RendezvousAttempt {
 public:
  explicit RendezvousAttempt(const ProbeOptions& options) : options_(options) {}

  Rendezvous Run() && {
    const bool may_lead = options_.index <= 0;
    addresses_ = Resolve(options_.master, In(std::min<std::chrono::milliseconds>(options_.timeout, kNameWait)));
    if (addresses_.empty() && options_.index != 0) return {Contact::kName};
    const HostNetwork own{ListAddresses()};
    const bool is_master = std::ranges::any_of(addresses_, [&](const auto& address) { return own.Find(address); });
    if (!addresses_.empty()) rendezvous_.master_address = addresses_[0];
    if (options_.index == 0 || (may_lead && is_master)) {
      Lead(is_master);
    } else {
      options_.tell(fmt::format("Looking for the first host at {}:{}, for up to {}.", options_.master, options_.port,
                                Patience()));
      const Deadline deadline = In(options_.timeout);
      while ((rendezvous_.result = Join()) != Contact::kOk && rendezvous_.result != Contact::kToken &&
             !HasPassed(deadline))
        std::this_thread::sleep_for(kRetryPeriod);
    }
    return std::move(rendezvous_);
  }

 private:
  std::string Patience() const { return FormatSeconds(std::chrono::duration<double>(options_.timeout).count()); }

  // One attempt at each of the master's addresses.
  Contact Join() {
    Contact result = Contact::kName;
    for (const std::string& address : addresses_) {
      Dialled dialled = Dial(address, options_.port);
      if (dialled.channel) dialled.result = Greet(*dialled.channel);
      // Of the failures at a name's several addresses, "no route" is the least informative.
      if (result == Contact::kName || result == Contact::kRoute || dialled.result == Contact::kOk) {
        result = dialled.result;
        rendezvous_.master_address = address;
      }
      if (result != Contact::kOk) continue;
      rendezvous_.coordinator = std::move(dialled.channel);
      break;
    }
    return result;
  }

  Contact Greet(Channel& channel) const {
    try {
      const Deadline deadline = In(kGreetingWait);
      const Record banner = ReceiveRecord(channel, deadline);
      if (banner.type != kProbeMagic || banner.Text("leader") == identity_) return Contact::kStranger;
      const std::string challenge = RandomName(kChallengeDigits);
      Record hello{"hello"};
      hello.Add("proof", Prove(options_.token, kWorkerLabel + banner.String("challenge")))
          .Add("challenge", challenge)
          .Add("name", HostName())
          .Add("hosts", options_.hosts)
          .Add("own", channel.OwnAddress())
          .Add("master", channel.PeerAddress());
      if (options_.index >= 0) hello.Add("index", options_.index);
      SendRecord(channel, hello, deadline);
      const Record answer = ReceiveRecord(channel, deadline);
      return IsProof(answer.Text("proof"), options_.token, kCoordinatorLabel + challenge) ? Contact::kOk
                                                                                          : Contact::kToken;
    } catch (const Error&) {
      return Contact::kStranger;
    }
  }

  void Admit(Channel channel, const std::atomic<bool>& stopping) {
    const Deadline deadline = In(kGreetingWait);
    const std::string challenge = RandomName(kChallengeDigits);
    SendRecord(channel, Record{std::string(kProbeMagic)}.Add("leader", identity_).Add("challenge", challenge),
               deadline);
    while (!channel.HasInput(In(kRetryPeriod))) {
      if (stopping || HasPassed(deadline)) return;
    }
    const Record hello = ReceiveRecord(channel, deadline);
    if (!IsProof(hello.Text("proof"), options_.token, kWorkerLabel + challenge))
      return SendRecord(channel, {"no"}, deadline);
    const std::lock_guard lock(mutex_);
    if (stopping || std::ssize(rendezvous_.workers) + 1 >= kMostProbedHosts) return;
    SendRecord(channel,
               Record{"welcome"}.Add("proof", Prove(options_.token, kCoordinatorLabel + hello.String("challenge"))),
               deadline);
    rendezvous_.workers.push_back({std::move(channel), hello});
    deadline_ = In(options_.timeout);
  }

  // Sends keep-alives, and drops a worker that has disconnected so that it can rejoin. Returns whether to wait on.
  bool AwaitsMore(Deadline& next_word) {
    const std::lock_guard lock(mutex_);
    const bool is_due = HasPassed(next_word);
    if (is_due) next_word = In(1s);
    std::erase_if(rendezvous_.workers, [&](Worker& worker) {
      try {
        if (is_due) SendRecords(worker.channel, {{"wait"}}, In(kGreetingWait));
        return worker.channel.HasInput(In(0s));
      } catch (const Error&) {
        return true;
      }
    });
    return std::ssize(rendezvous_.workers) + 1 < options_.hosts && !HasPassed(deadline_);
  }

  void Lead(bool is_master) {
    std::optional<Listener> listener;
    try {
      listener.emplace(options_.port).Open();
    } catch (const SocketError& error) {
      if (error.code() != EADDRINUSE) throw;
      // Another probe on this machine may lead.
      const Contact result = Join();
      rendezvous_.result = result == Contact::kOk || result == Contact::kToken ? result : Contact::kPortTaken;
      return;
    }
    options_.tell(fmt::format("Waiting on port {} for {}, for up to {}.", options_.port,
                              Plural(options_.hosts - 1, "more host"), Patience()));
    deadline_ = In(options_.timeout);
    // If the master's address is not ours, a router may forward it here, or another host may claim our node rank.
    // Keep dialling it, to find the second case.
    std::atomic<bool> is_over = false;
    std::future<void> rival = std::async(std::launch::async, [&] {
      while (!is_master && !is_over && Join() != Contact::kOk) std::this_thread::sleep_for(kRetryPeriod);
    });
    {
      const Server server(*listener,
                          [&](Channel channel, const auto& stopping) { Admit(std::move(channel), stopping); });
      for (Deadline next_word = In(1s); AwaitsMore(next_word); std::this_thread::sleep_for(kTick)) {
        if (!is_master && rival.wait_for(0s) == std::future_status::ready) break;
      }
      is_over = true;
    }
    rival.get();
    if (rendezvous_.coordinator) rendezvous_.workers.clear();
    if (addresses_.empty() && rendezvous_.workers.empty()) rendezvous_.result = Contact::kName;
  }

  const ProbeOptions& options_;
  const std::string identity_ = RandomName(kChallengeDigits);
  std::vector<std::string> addresses_;
  std::mutex mutex_;  // Guards the workers and the deadline.
  Rendezvous rendezvous_;
  Deadline deadline_;
};

}  // namespace

Rendezvous RunRendezvous(const ProbeOptions& options) {
  return options.hosts == 1 ? Rendezvous() : RendezvousAttempt(options).Run();
}

}  // namespace paceline
