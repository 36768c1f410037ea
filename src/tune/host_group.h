#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "control/server.h"
#include "recording/format.h"
#include "tune/local_trial.h"
#include "tune/result.h"

namespace paceline {

// The other hosts, as the coordinator sees them. A method throws TuningStopped if one of them is lost or asks to stop.
class HostGroup {
 public:
  // Admits whoever has the token, until Close().
  HostGroup();
  std::string invitation() const;
  void Open();
  void Close() { server_.reset(); }

  void Start(const TrialOrder& order, const TunedSettings& best);
  // Each host's, with its name in the detail.
  std::vector<TrialStatus> Statuses();
  // Ends the trial on those that still run it, and then adds their recordings to the folder.
  void End(const std::filesystem::path& folder, const std::function<void()>& meanwhile);
  // It throws nothing.
  void Finish(const TuneResult& result);

  bool AllAllowLossy() const;
  bool AreAllOn(const std::string& network) const;

 private:
  struct Host {
    Channel channel;
    Record hello;
    bool is_in_trial = true;
    bool is_lost = false;
  };

  void Admit();
  template <typename Action>
  void ForEach(Action action);
  std::vector<TrialStatus> Ask(const Record& order);

  std::string token_;
  std::optional<Listener> listener_;
  std::list<Host> hosts_;
  std::mutex mutex_;  // Guards the arrivals.
  std::list<Host> arrivals_;
  std::optional<Server> server_;
};

}  // namespace paceline
