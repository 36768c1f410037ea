#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <deque>
#include <vector>

#include "control/channel.h"

namespace paceline {

// Passes on to the command each signal that it has not received itself. All signals must be blocked.
//
// A signal does not say whether it was sent to us alone, to our process group, or to every process of the job. So a
// witness waits beside the command, and a signal that reaches the witness too is not passed on. The witness is `cat`,
// copying its own signalfd to a pipe: were it this program, `pkill paceline` would hit it, and miss the command.
// In any doubt the signal is passed on, since a second one does less harm than none.
class SignalRelay {
 public:
  // Signals from `observer` are meant for us.
  SignalRelay(pid_t command, pid_t observer);
  SignalRelay(const SignalRelay&) = delete;
  ~SignalRelay();

  // Waits for signals, and passes on those that are due. Returns those that others have just sent.
  std::vector<int> Update(std::chrono::milliseconds longest);
  bool holds_signals() const { return !held_.empty(); }
  // The caller has collected a child's status.
  void NoteEnd(pid_t child);

 private:
  struct Arrival {
    signalfd_siginfo info;
    Deadline due;
  };

  bool SharesOurGroup() const;
  void StartWitness();
  void StopWitness();
  void HearWitness();
  bool IsForCommand(const signalfd_siginfo& info) const;
  bool IsFromTerminal(const signalfd_siginfo& info) const;
  void DropWitnessed();
  void PassOnDue(bool witness_is_idle);

  const pid_t command_;
  const pid_t observer_;
  Socket own_signals_;
  pid_t witness_ = -1;
  Socket witness_signals_{-1};
  bool witness_shares_group_ = true;
  std::deque<Arrival> held_;
  std::deque<Arrival> witnessed_;
};

}  // namespace paceline
