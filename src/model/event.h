#pragma once

#include <memory>
#include <optional>
#include <string>

#include "model/traceback.h"

namespace paceline {

enum class EventKind {
  // How the job is set up.
  kTrainerHeader,      // A trainer's banner, printed once at the start of a run.
  kEnvironmentHeader,  // The start of an environment dump or a package list.
  kLauncherBanner,     // torchrun started several processes.
  kUsesGpu,
  kUsesCpu,
  kGroupUp,  // Every rank has joined the process group.
  kNcclActive,
  kNcclInitComplete,
  kOptimizerOffloaded,  // To `subject`: cpu or nvme.
  kWeightsOffloaded,    // Likewise.
  kUsesDataParallel,    // torch.nn.DataParallel, in one process.
  kUsesDeviceMap,       // One process spreads the layers over its GPUs.
  kDistributedOff,      // The trainer says that it is not distributed.
  kBatchIsGlobal,       // The trainer divides its batch among the ranks.
  kFixedIterations,     // The schedule counts iterations, not epochs.
  kBenchmark,           // The run is nccl-tests, not training.
  kBenchmarkPassed,
  kPreparing,    // The last bar is of work before training, `subject`. It takes `number` seconds, `expected` to go.
  kResumed,      // From a checkpoint of step `number`.
  kBatchScript,  // An sbatch script for `number` hosts and `expected` tasks.
  // What a log says that the loop is doing. These are counted along its steps, and not kept.
  kSaves,
  kEvaluates,
  // Warnings.
  kIpv6Unavailable,
  kReverseLookupFailed,
  kNoRdmaLibrary,
  kNoRdmaDevice,
  kRdmaDeviceUnusable,  // NCCL cannot open or query it, and goes on without it.
  kNoNetPlugin,
  kNetPluginBroken,  // It is installed, but does not load. `detail` is the reason.
  kModelPartlyFrozen,
  kVirtualInterfacePath,
  kFewWorkersWarning,
  kUnusedParametersWarning,
  kGlooUsesLoopback,
  kNameNotResolved,
  kStoreConnectRetry,
  kConnectRetry,      // NCCL's, with the fields of kConnectFailed.
  kShutdownWarning,   // The store or the rendezvous was gone when a process wanted it.
  kIgnoredException,  // Python went on after it: in a thread, a destructor or an exit handler.
  // How far the job got.
  kStepsGoOn,     // Training made progress after every earlier line. `number` is 1 if that loop reached its end.
  kOutputGoesOn,  // Much ordinary output lies between the last traceback and this line.
  kSaysDone,      // In a script's own words, which a shell may echo after a failure too.
  kTrainingDone,  // The trainer's closing line, or its last step.
  kExitedWell,    // By the launcher's account.
  kStepsStopped,  // The process lived on for `number` seconds after its last step.
  kStillRunning,  // A process is still writing this input.
  kRestarted,     // The launcher started the ranks again after this attempt.
  kLaterAttempt,  // `number` counts the attempts from 1.
  // Where a stack dump found a process.
  kStandsInCollective,
  kStandsElsewhere,
  // The machine.
  kAcsEnabled,
  kIommuFault,
  kPingFailed,
  kPortUnreachable,  // nc, telnet or iperf could not connect.
  // Failures, from here on.
  kStoreUnreachable,
  kPortInUse,
  kMembersMissing,  // `number` of `expected` ranks came.
  kRendezvousTimeout,
  kRankCountDisagrees,
  kConnectFailed,  // `subject` is the peer's address, `number` its port and `detail` the system's reason.
  kGlooConnectFailed,
  kNoInterface,
  kVersionsDisagree,
  kAddressFamilyError,
  kDuplicateGpu,
  kSharedMemoryFailed,
  kPeerAccessFailed,
  kRdmaCompletionError,  // `number` is the status.
  kRdmaCallFailed,
  kCudaError,
  kOutOfMemory,
  kXid,
  kCollectivesDisagree,
  kMessageTruncated,
  kRanksMissedBarrier,  // `subject` lists them.
  kGroupRootMissing,    // Member `number` of a group got no ncclUniqueId under the key `subject`. `detail` says why.
  kPeerClosed,
  kUnusedParametersError,
  kNcclError,          // The exception that follows a cause logged elsewhere.
  kCollectiveTimeout,  // On this rank, or on another that told it so.
  kHeartbeatLost,      // NCCL's heartbeat monitor found the watchdog blocked for `number` seconds.
  // Endings, from here on. An exit status below zero is a signal.
  kException,       // `subject` is its class and `detail` its message.
  kCrashed,         // A process reports its own fatal signal, `number`. `detail` is the user's innermost frame.
  kRankExited,      // The first on its host. `number` is the exit status and `expected` the local rank.
  kPeerExited,      // Likewise, but not the first.
  kCommandExited,   // A rank or a launcher. `number` is the exit status.
  kLauncherGaveUp,  // It will not restart the ranks.
  kSignalled,       // `subject`, or else the job, received the signal `number`.
  kStepCancelled,   // One srun of a job, which Slurm also cancels when the batch script ends.
  kCancelled,
  kTimeLimit,
  kHostOutOfMemory,
  kPreempted,
  kNodeFailed,
  kEndedForHang,  // By --kill-on-stall.
};

constexpr bool IsFailure(EventKind kind) { return kind >= EventKind::kStoreUnreachable; }
constexpr bool BearsOnEnding(EventKind kind) {
  return IsFailure(kind) || (kind >= EventKind::kShutdownWarning && kind <= EventKind::kLaterAttempt);
}
constexpr bool IsEnding(EventKind kind) { return kind >= EventKind::kException; }

// What a line hints at, where only the rest of the run can tell whether it holds.
enum class Hint {
  // Of kOutputGoesOn: another job may write to the log from here on.
  kOpensAgain,     // The log's first lines come again, after an ending.
  kScriptEdited,   // The script that failed above has been changed since.
  kAnotherScript,  // Not the one that failed above, so it may be that job's next command.
  kReportBegins,   // LSF's, which quotes the commands of a job that is over.
  kJobEnds,        // By LSF's report. No line below is that job's.
  kTrainsAgain,    // The last of several lines that announce a training, as for each model or fold.
  // Of kSaysDone, near the end of a log.
  kClosingWords,  // Such as `Training time`, which some scripts print after each epoch.
  kLeavesLoop,    // Detectron2 gives its total time however the loop ended.
  kResult,        // A saved model or a best score.
  // Of kHostOutOfMemory.
  kAtSomePoint,  // Slurm saw the job over its limit, which it may have outlived.
};

// A known message.
struct Event {
  EventKind kind;
  std::string subject;  // What it is about: an address, a name.
  std::string detail;
  int number = -1;
  int expected = -1;
  std::optional<double> time_seconds;          // Since the year began, as many loggers leave the year out.
  std::shared_ptr<const Traceback> traceback;  // Of an exception.
  std::optional<Hint> hint;
};

}  // namespace paceline
