#include "runtime/recorder.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "host/host_facts.h"
#include "host/own_credentials.h"
#include "recording/writer_lock.h"
#include "runtime/machine_sampler.h"

namespace paceline {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kWritePeriod = 250ms;
constexpr double kYoungSeconds = 3600;  // After these, steps are summed over two seconds instead of one.
constexpr double kShortestQueuePeriodSeconds = 0.02;
constexpr auto kCloseDeadline = 3s;
constexpr size_t kLargestBufferBytes = 16 << 20;  // Reached only if the disk hangs.

// Containers repeat host names and pids, so the clock tells their processes apart.
std::string ProcessName() {
  std::string name = HostName().substr(0, 40);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return name + "-" + std::to_string(getpid()) + "-" +
         std::to_string(Clock::now().time_since_epoch().count() % 1000000);
}

// It varies around the period, or stack samples would find a loop of just that length always at the same line.
Clock::duration WaitOf(int64_t turn) {
  constexpr double kGoldenRatio = 0.6180339887;
  return std::chrono::duration_cast<Clock::duration>(kWritePeriod *
                                                     (0.5 + std::fmod(kGoldenRatio * static_cast<double>(turn), 1)));
}

}  // namespace

Recorder::Recorder(std::string folder, std::string_view launch, void (*request_sample)())
    : folder_(std::move(folder)),
      process_(ProcessName()),
      request_sample_(request_sample),
      opened_(Clock::now()),
      age_when_opened_(ProcessAgeSeconds()) {
  buffer_ = FormatRecord(Record{std::string(kRecordingMagic)}
                             .Add("version", kRecordingVersion)
                             .Add("launch", launch)
                             .Add("process", process_)
                             .Add("host", HostName())
                             .Add("pid", getpid()));
  // The environment is read here, since the job may change it while another thread reads.
  for (const Record& note : DescribeHost()) {
    buffer_ += FormatRecord(note);
    interface_ += note.Text("interface");
  }

  // The job's signals must go to the job's threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    std::thread([this] { WriteLoop(); }).detach();
  } catch (const std::system_error& failure) {
    error_ = failure.code().value();
    closed_ = true;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Recorder::Note(std::string_view key, std::string_view value) {
  // An exception's message may hold anything, and other notes repeat one where they give a reason.
  const std::string stored = key == "error.exception" || key.starts_with("fix.") || key.starts_with("not_measured.")
                                 ? WithoutCredentials(value)
                                 : std::string(value);
  const std::lock_guard lock(mutex_);
  if (key == "fix.method" || key == "fix.trial")
    sampler_.Flush(buffer_);  // They hold from their place among the steps.
  buffer_ += FormatRecord(Record{"note"}.Add(key, stored));
}

void Recorder::SetGradientBytes(std::vector<double> bytes) {
  const std::lock_guard lock(mutex_);
  builder_.SetGradientBytes(std::move(bytes));
}

double Recorder::Age() const {
  return age_when_opened_ + std::chrono::duration<double>(Clock::now() - opened_).count();
}

void Recorder::AddMarks(std::span<const double> marks) {
  const std::lock_guard lock(mutex_);
  for (; marks.size() >= 3; marks = marks.subspan(3)) {
    const auto [use, kind] = std::div(static_cast<int>(marks[0]), kMarkKinds);
    if (std::optional<StepRecord> step = builder_.Add(static_cast<Mark>(kind), marks[1], marks[2], use))
      AddStep(std::move(*step));
  }
  if (buffer_.size() > kLargestBufferBytes) error_ = ETIMEDOUT;
}

void Recorder::AddStep(StepRecord step) {
  const bool is_first = status_.steps == 0;
  last_step_age_ = Age();
  if (is_first && age_when_opened_ > 0) buffer_ += FormatRecord(Record{"note"}.Add("startup_seconds", last_step_age_));
  if (is_first || last_step_age_ - queue_read_age_ >= kShortestQueuePeriodSeconds) {
    const double before = std::exchange(queued_seconds_, queue_clock_.Seconds());
    if (!is_first) step.queued = std::clamp(queued_seconds_ - before, 0.0, last_step_age_ - queue_read_age_);
    queue_read_age_ = last_step_age_;
  }
  if (!builder_.layout().bytes.empty() && !std::exchange(has_layout_, true))
    buffer_ += FormatRecord(ToRecord(builder_.layout()));
  sampler_.Add(step, buffer_);
  schedule_.AddStep(step, last_step_age_);
  status_.steps = step.index + 1;
}

void Recorder::AddSample(StackSample sample) {
  const std::lock_guard lock(mutex_);
  sample.step = status_.steps;
  Record record = ToRecord(sample);
  if (schedule_.IsLate(Age())) {
    sampler_.Flush(buffer_);  // So that no earlier step follows it.
    record.Add("late", 1);
  }
  buffer_ += FormatRecord(record);
}

void Recorder::SetDeviceMemory(double bytes, double peak_bytes, double free_bytes) {
  const std::lock_guard lock(mutex_);
  status_.device_bytes = bytes;
  status_.peak_device_bytes = std::max(status_.peak_device_bytes, peak_bytes);  // The script may reset torch's own.
  status_.free_device_bytes = free_bytes;
}

std::vector<size_t> Recorder::MarkedGradients() {
  const std::lock_guard lock(mutex_);
  return builder_.marked_gradients();
}

void Recorder::WatchGpu(std::string device) {
  const std::lock_guard lock(mutex_);
  gpu_ = std::move(device);
}

void Recorder::Close() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, kCloseDeadline, [&] { return closed_; });
}

void Recorder::Write(const std::string& text) {
  if (descriptor_ < 0) {
    const std::string path = folder_ + "/" + process_ + std::string(kRecordingExtension);
    descriptor_ = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor_ < 0) error_ = errno;
    if (descriptor_ >= 0) HoldWriterLock(descriptor_);
  }
  for (std::string_view rest = text; !rest.empty() && error_ == 0;) {
    const ssize_t written = write(descriptor_, rest.data(), rest.size());
    if (written < 0) error_ = errno;
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void Recorder::WriteLoop() {
  MachineSampler machine(interface_);
  double last_sum = Age();
  int64_t turn = 0;
  std::unique_lock lock(mutex_);
  for (bool is_last = false; !is_last && error_ == 0;) {
    is_last = changed_.wait_for(lock, WaitOf(turn++), [&] { return closing_; });
    ProcessStatus status = status_;
    status.seconds = Age();
    status.idle_seconds = status.steps > 0 ? status.seconds - last_step_age_ : 0;
    if (is_last || status.seconds - last_sum >= (status.seconds < kYoungSeconds ? 1 : 2)) {
      sampler_.Flush(buffer_);
      last_sum = status.seconds;
    }
    if (const StepRecord tail = is_last ? builder_.Tail() : StepRecord(); tail.pause > 0 || tail.saves > 0)
      buffer_ += FormatRecord({"tail", ToRecord(tail).fields});
    const std::string text = std::exchange(buffer_, {});
    const std::string gpu = gpu_;
    const bool wants_sample = !is_last && request_sample_ != nullptr && schedule_.TakeIfDue(status.seconds);
    lock.unlock();
    if (wants_sample) request_sample_();
    Write(text + machine.Sample(status, gpu, is_last));
    lock.lock();
  }
  if (descriptor_ >= 0) close(descriptor_);
  closed_ = true;
  changed_.notify_all();
}

}  // namespace paceline
