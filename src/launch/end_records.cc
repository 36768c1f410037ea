#include "launch/end_records.h"

#include <sys/wait.h>

#include <array>
#include <ctime>
#include <fstream>

#include "launch/run_folder.h"
#include "recording/format.h"

namespace paceline {
namespace {

int StatusOf(int wait_status) { return WIFSIGNALED(wait_status) ? -WTERMSIG(wait_status) : WEXITSTATUS(wait_status); }

// Local time, as in logs.
std::string Timestamp(std::chrono::steady_clock::time_point time) {
  const auto ago =
      std::chrono::duration_cast<std::chrono::system_clock::duration>(std::chrono::steady_clock::now() - time);
  const std::time_t seconds = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now() - ago);
  std::tm local{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", localtime_r(&seconds, &local));
  return text.data();
}

Record EndOf(int pid, const LaunchEnd& end) {
  Record record{"end"};
  const ProcessEnd process = end.processes.contains(pid) ? end.processes.at(pid) : ProcessEnd();
  const std::optional<int> own_status = pid == end.command_pid ? end.wait_status : process.wait_status;
  if (own_status) record.Add("status", StatusOf(*own_status));
  if (process.is_first || pid == end.command_pid) record.Add("first", 1);
  if (process.was_replaced) return record;
  record.Add("command_status", StatusOf(end.wait_status));
  if (!end.reason.empty()) record.Add("reason", end.reason).Add("time", Timestamp(end.told_at));
  return record;
}

}  // namespace

void AppendEndRecords(const std::filesystem::path& folder, const std::string& launch, const LaunchEnd& end) {
  for (const std::filesystem::path& path : FilesIn(folder, {kRecordingExtension})) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary | std::ios::app);
    std::string first_line;
    std::getline(file.seekg(0), first_line);
    const Record header = ParseRecord(first_line);
    // A newline after a line that was cut short would make its last figure count.
    if (header.Text("launch") != launch || file.seekg(-1, std::ios::end).get() != '\n') continue;
    file.seekp(0, std::ios::end) << FormatRecord(EndOf(header.Whole("pid"), end));
  }
}

}  // namespace paceline
