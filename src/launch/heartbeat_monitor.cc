#include "launch/heartbeat_monitor.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "host/host_facts.h"
#include "launch/process_state.h"

namespace paceline {
namespace {

// Faster than a waiting process logs: a checkpoint is being read or written.
constexpr double kProgressIoBytes = 1 << 20;
constexpr std::chrono::seconds kIoWindow(10);
constexpr int kDeepestHelper = 3;
constexpr long kOpenPidfd = 434;  // The same on all architectures, and missing from older headers.

std::string_view LatestState(const std::vector<Record>& calls) {
  const auto latest = std::ranges::max_element(calls, {}, [](const Record& call) { return call.Number("order"); });
  return latest == calls.end() ? "" : latest->Text("state");
}

}  // namespace

void HeartbeatMonitor::ReadLife(int pid, Process& process) {
  if (!process.is_visible || process.end_order > 0) return;
  const std::string stat = ProcessFile(pid, "stat");
  const std::vector<std::string_view> fields = Words(Trim(std::string_view(stat).substr(stat.rfind(')') + 1), "\n"));
  constexpr size_t kExitCodeField = 49;
  process.is_stopped = !fields.empty() && IsOneOf(fields[0], {"T", "t"});
  if (!fields.empty() && fields[0] != "Z") return;
  process.end_order = ++ended_;
  if (fields.size() > kExitCodeField) process.wait_status = ParseInt(fields[kExitCodeField]);
}

bool HeartbeatMonitor::Read(int pid, Process& process) {
  const std::string bytes = process.file->Slots();
  const HeartbeatHead& head = process.file->head();
  const bool is_new = process.identity.type.empty();
  const int64_t progress = head.progress;
  const bool has_progressed = std::exchange(process.progress, progress) != progress || is_new;
  process.backwards = head.backwards;
  process.exit_state = head.exit_state;
  if (head.has_reached_steps != 0) has_reached_steps_ = true;
  process.calls.clear();
  for (size_t slot = 1; slot < kHeartbeatSlots; ++slot) {
    Record record =
        ParseRecord(Before(std::string_view(bytes).substr(slot * kHeartbeatSlotBytes, kHeartbeatSlotBytes), "\n"));
    if (record.type == "process")
      process.identity = std::move(record);
    else if (record.type == "call")
      process.calls.push_back(std::move(record));
  }
  if (struct stat own{}; is_new && stat("/proc/self/ns/pid", &own) == 0) {
    process.is_visible = process.identity.Text("namespace") == std::to_string(own.st_ino);
    if (process.is_visible) process.handle = Socket(static_cast<int>(syscall(kOpenPidfd, pid, 0)));
  }
  ReadLife(pid, process);
  if (!process.is_visible || process.end_order > 0) return has_progressed;
  return has_progressed || process.exit_state == ExitState::kAgentFailed || IsBusyWithIo(pid, process);
}

// Includes the thread's child processes, such as wget or tar, but not children that have their own heartbeat.
double HeartbeatMonitor::IoBytesOf(int pid, int thread, int depth) const {
  const std::string io = ProcessFile(pid, "io");
  double bytes = NumberAfter(io, "rchar:").value_or(0) + NumberAfter(io, "wchar:").value_or(0);
  const std::string children = depth > 0 ? ProcessFile(pid, "task/" + std::to_string(thread) + "/children") : "";
  for (const std::string_view word : Words(children)) {
    if (const std::optional<int> child = ParseInt(word); child && !processes_.contains(*child))
      bytes += IoBytesOf(*child, *child, depth - 1);
  }
  return bytes;
}

// I/O during a collective is logging, not progress.
bool HeartbeatMonitor::IsBusyWithIo(int pid, Process& process) const {
  const double io_bytes = IoBytesOf(pid, process.identity.Whole("thread"), kDeepestHelper);
  const bool is_much = io_bytes - process.io_bytes > kProgressIoBytes;
  const bool is_recent = !HasPassed(process.io_since + kIoWindow);
  if (is_much || !is_recent) std::tie(process.io_bytes, process.io_since) = std::pair(io_bytes, In({}));
  return is_much && is_recent && LatestState(process.calls) != "in";
}

bool HeartbeatMonitor::Update(std::chrono::milliseconds wait) {
  // A process's status can be read only until its parent has collected it.
  std::vector<pollfd> handles;
  std::vector<int> pids;
  for (const auto& [pid, process] : processes_) {
    if (process.end_order > 0 || process.handle.get() < 0) continue;
    handles.push_back({process.handle.get(), POLLIN, 0});
    pids.push_back(pid);
  }
  poll(handles.data(), handles.size(), static_cast<int>(wait.count()));
  for (size_t i = 0; i < pids.size(); ++i) {
    if (handles[i].revents != 0) ReadLife(pids[i], processes_[pids[i]]);
  }
  for (std::unique_ptr<HeartbeatFile>& file : receiver_.TakeNew()) {
    Process& process = processes_[file->pid()] = Process();
    process.own_pid = file->own_pid();
    process.file = std::move(file);
  }
  bool has_progressed = false;
  for (auto& [pid, process] : processes_) {
    if (process.file == nullptr) continue;
    // Where a process has its own PID namespace, we only let go of its memory.
    const bool is_gone =
        process.is_visible ? process.end_order > 0 : pid != process.own_pid && StateOfProcess(pid) == 0;
    has_progressed |= Read(pid, process);
    if (!is_gone) continue;
    process.handle = Socket(-1);
    process.file.reset();
  }
  return has_progressed;
}

void HeartbeatMonitor::NoteEnd(int pid, int wait_status) {
  if (processes_.contains(pid)) processes_[pid].wait_status = wait_status;
}

// A rank's own children inherit its variables, and a restarted rank has its number again.
HeartbeatMonitor::Processes HeartbeatMonitor::Ranks() const {
  const auto claim = [](const Process& process) {
    return std::tuple(process.progress > 0 && process.end_order == 0, process.progress > 0, process.end_order == 0,
                      process.end_order);
  };
  std::map<int, std::pair<int, const Process*>> by_rank;
  for (const auto& [pid, process] : processes_) {
    if (!process.identity.Find("rank")) continue;
    auto& known = by_rank.try_emplace(process.identity.Whole("rank"), pid, &process).first->second;
    if (claim(process) > claim(*known.second)) known = {pid, &process};
  }
  Processes ranks;
  for (const auto& [rank, process] : by_rank) ranks.push_back(process);
  return ranks;
}

std::map<int, ProcessEnd> HeartbeatMonitor::Ends() const {
  std::map<int, ProcessEnd> ends;
  for (const auto& [pid, process] : processes_) {
    if (process.is_visible) ends[pid] = {process.wait_status, process.identity.Find("rank").has_value()};
  }
  const Processes ranks = Ranks();
  for (const auto& [pid, process] : ranks) ends[pid].was_replaced = false;
  // Of an earlier attempt only the status is known, so each of its failures may be the first.
  for (auto& [pid, end] : ends) end.is_first = end.was_replaced;
  const auto order = [](const auto& rank) {
    return rank.second->end_order > 0 && rank.second->wait_status != 0 ? rank.second->end_order : INT_MAX;
  };
  if (const auto first = std::ranges::min_element(ranks, {}, order); first != ranks.end() && order(*first) < INT_MAX)
    ends[first->first].is_first = true;
  return ends;
}

bool HeartbeatMonitor::HasTrouble() const {
  return std::ranges::any_of(Ranks(), [](const auto& entry) {
    const Process& process = *entry.second;
    return LatestState(process.calls) == "raised" ||
           (process.end_order > 0 && process.wait_status.value_or(process.exit_state != ExitState::kExitsCleanly) != 0);
  });
}

bool HeartbeatMonitor::LacksRanks() const {
  const Processes ranks = Ranks();
  return !ranks.empty() && std::ssize(ranks) < ranks[0].second->identity.Whole("size");
}

void HeartbeatMonitor::AskForHandshake() const {
  for (const auto& [pid, process] : Ranks()) {
    if (process->file != nullptr) process->file->head().Ask(kShakeHands);
  }
}

void HeartbeatMonitor::AskForProgress() const {
  for (const auto& [pid, process] : Ranks()) {
    if (process->file != nullptr && LatestState(process->calls) != "in") process->file->head().Ask(kCheckProgress);
  }
}

std::map<int, PythonStack> HeartbeatMonitor::StacksOf(const Processes& processes) const {
  std::vector<StackOwner> owners;
  for (const auto& [pid, process] : processes) {
    if (process->end_order > 0 || process->file == nullptr) continue;
    owners.push_back({.pid = pid,
                      .heartbeat = process->file.get(),
                      .stack_offset = process->file->size(),
                      .identity = process->identity,
                      .is_visible = process->is_visible,
                      .is_stopped = process->is_stopped});
  }
  return CollectStacks(owners);
}

std::vector<Record> HeartbeatMonitor::Snapshot(Record head, bool with_stacks) const {
  Processes shown = Ranks();
  const bool has_ranks = !shown.empty();
  for (const auto& [pid, process] : processes_) {
    if (!has_ranks && process.end_order == 0) shown.emplace_back(pid, &process);
  }
  std::map<int, PythonStack> stacks = StacksOf(with_stacks ? shown : Processes());
  int first_end = ended_ + 1;
  for (const auto& [pid, process] : shown) {
    if (process->end_order > 0) first_end = std::min(first_end, process->end_order);
    for (const char* key : {"job", "master"}) {
      if (head.Text(key).empty() && !process->identity.Text(key).empty()) head.Add(key, process->identity.Text(key));
    }
  }
  std::vector<Record> records = {std::move(head)};
  for (const auto& [pid, process] : shown) {
    const PythonStack& stack = stacks[pid];
    // A process without a rank matters only if it is a launcher that hangs in the rendezvous.
    if (!has_ranks && !Contains(Join(stack.frames, "\n"), "rendezvous")) continue;
    Record rank{"rank"};
    for (const char* key : {"rank", "size", "backend"}) {
      if (!process->identity.Text(key).empty()) rank.Add(key, process->identity.Text(key));
    }
    rank.Add("pid", process->own_pid)
        .Add("life", process->end_order > 0 ? "ended"
                     : process->is_stopped  ? "stopped"
                                            : "running");
    if (const std::optional<int> status = process->wait_status) {
      WIFSIGNALED(*status) ? rank.Add("signal", WTERMSIG(*status)) : rank.Add("exit", WEXITSTATUS(*status));
    } else if (process->end_order > 0 && (process->exit_state == ExitState::kExitsCleanly ||
                                          process->exit_state == ExitState::kExitsByException)) {
      rank.Add("exit", process->exit_state == ExitState::kExitsCleanly ? 0 : 1);
    }
    if (process->end_order == first_end) rank.Add("first", 1);
    if (stack.holds_gil) rank.Add("gil", 1);
    if (stack.awaits_work) rank.Add("awaits", 1);
    records.push_back(rank.Add("backwards", static_cast<double>(process->backwards)));
    records.insert(records.end(), process->calls.begin(), process->calls.end());
    for (const std::string& frame : stack.frames) records.push_back(Record{"frame"}.Add("at", frame));
  }
  if (records.size() == 1) return {};
  records.push_back({"complete"});
  return records;
}

void HeartbeatMonitor::KillAll() const {
  for (const auto& [pid, process] : Ranks()) {
    if (process->is_visible && process->end_order == 0) kill(pid, SIGKILL);
  }
}

}  // namespace paceline
