#pragma once

#include "control/channel.h"
#include "recording/format.h"
#include "tune/local_trial.h"

// Every host starts the baseline by itself. Its ranks learn through torch's store where rank 0's host listens, as under
// `paceline run`. That host coordinates: each other one connects with the token, says hello, and then answers orders.
//
//   trial    Start this trial. It also names the best settings so far, in case the coordinator is lost.
//   status   Say how the trial stands.
//   end      Kill it, and send its recordings.
//   result   The report and the tuned file follow, or an error.
//
// No message carries a command or a variable: settings are checked against the table on arrival.

namespace paceline {

constexpr int kTuneProtocol = 1;
constexpr auto kTuneMessageWait = std::chrono::seconds(10);
constexpr auto kTrialEndWait = std::chrono::seconds(45);

void Send(Channel& channel, const Record& record);
Record Receive(Channel& channel, std::chrono::seconds wait = kTuneMessageWait);

Record ToRecord(const TrialOrder& order);
TrialOrder ToOrder(const Record& record);
Record ToRecord(const TrialStatus& status);
TrialStatus ToTrialStatus(const Record& record);

void SendRecordings(Channel& channel, const std::filesystem::path& folder);
void ReceiveRecordings(Channel& channel, const std::filesystem::path& folder);

}  // namespace paceline
