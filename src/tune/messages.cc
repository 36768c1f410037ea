#include "tune/messages.h"

#include <algorithm>
#include <fstream>

#include "base/text.h"
#include "launch/gathering.h"
#include "launch/run_folder.h"

namespace paceline {

void Send(Channel& channel, const Record& record) { channel.Send(FormatRecord(record), In(kTuneMessageWait)); }

Record Receive(Channel& channel, std::chrono::seconds wait) {
  const std::vector<Record> records = ParseRecords(channel.Receive(In(wait)));
  return records.empty() ? Record() : records[0];
}

Record ToRecord(const TrialOrder& order) {
  return Record{"trial"}
      .Add("number", order.number)
      .Add("settings", FormatSettings(order.settings))
      .Add("redraws", order.redraws ? 1 : 0);
}

TrialOrder ToOrder(const Record& record) {
  return {record.Whole("number"), ParseSettings(record.Text("settings")), record.Whole("redraws") != 0};
}

Record ToRecord(const TrialStatus& status) {
  return Record{"status"}
      .Add("state", static_cast<int>(status.state))
      .Add("detail", status.detail)
      .Add("draws", status.draws ? 1 : 0);
}

TrialStatus ToTrialStatus(const Record& record) {
  const int state = std::clamp(record.Whole("state"), 0, static_cast<int>(TrialStatus::State::kFailed));
  return {static_cast<TrialStatus::State>(state), ToUtf8(record.Text("detail")), record.Whole("draws") != 0};
}

// Each message is `name\nbytes`, and an empty one ends them.
void SendRecordings(Channel& channel, const std::filesystem::path& folder) {
  std::string bytes(Channel::kLongestMessageBytes / 16, '\0');
  for (const std::filesystem::path& path : FilesIn(folder, {kRecordingExtension})) {
    for (std::ifstream file(path, std::ios::binary); file.read(bytes.data(), std::ssize(bytes)).gcount() > 0;)
      channel.Send(path.filename().string() + "\n" + bytes.substr(0, file.gcount()), In(kTuneMessageWait));
  }
  channel.Send("", In(kTuneMessageWait));
}

void ReceiveRecordings(Channel& channel, const std::filesystem::path& folder) {
  const Deadline deadline = In(kTrialEndWait);
  for (std::string message; !(message = channel.Receive(deadline)).empty();) {
    const std::string_view name = Before(message, "\n");
    if (!IsRecordingName(name) || HasPassed(deadline)) throw Error("it sent something other than recordings");
    std::ofstream(folder / name, std::ios::binary | std::ios::app) << After(message, "\n");
  }
}

}  // namespace paceline
