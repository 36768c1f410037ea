#include "runtime/recorder.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <utility>

#include "host/gpu_monitor.h"
#include "host/host_facts.h"
#include "host/own_credentials.h"
#include "recording/writer_lock.h"

namespace paceline {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kWritePeriod = 250ms;
constexpr auto kSumPeriod = 1s;
constexpr auto kLongestSamplePeriod = 60s;
constexpr auto kCloseDeadline = 3s;
constexpr size_t kLargestBufferBytes = 16 << 20;  // Reached only if the disk hangs.
constexpr int64_t kWarmUpSteps = 2;

// Containers repeat host names and pids, so the clock tells their processes apart.
std::string ProcessName() {
  std::string name = HostName().substr(0, 40);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return name + "-" + std::to_string(getpid()) + "-" +
         std::to_string(Clock::now().time_since_epoch().count() % 1000000);
}

// Samples the CPU load and the GPU, often at first and then ever more seldom.
class MachineSampler {
 public:
  std::string Sample(const std::string& gpu, bool is_last) {
    const Clock::time_point now = Clock::now();
    if (last_time_ && now - *last_time_ < (is_last ? kWritePeriod : period_)) return "";
    const CpuSeconds cpu = ReadCpuSeconds();
    std::string lines;
    if (last_time_) {
      const double seconds = std::chrono::duration<double>(now - *last_time_).count();
      lines = FormatRecord(Record{"cpu"}
                               .Add("seconds", seconds)
                               .Add("threads_running", std::max(0.0, cpu.running - last_cpu_.running) / seconds)
                               .Add("threads_waiting", std::max(0.0, cpu.waiting - last_cpu_.waiting) / seconds));
      period_ = std::min<Clock::duration>(2 * period_, kLongestSamplePeriod);
    }
    if (!monitor_ && !gpu.empty()) monitor_.emplace(gpu);
    if (const std::optional<Record> state = monitor_ && !is_last ? monitor_->Sample() : std::nullopt)
      lines += FormatRecord(*state);
    last_time_ = now;
    last_cpu_ = cpu;
    return lines;
  }

 private:
  std::optional<Clock::time_point> last_time_;
  CpuSeconds last_cpu_;
  Clock::duration period_ = 1s;
  std::optional<GpuMonitor> monitor_;
};

}  // namespace

Recorder::Recorder(std::string folder, std::string_view launch) : folder_(std::move(folder)), process_(ProcessName()) {
  buffer_ = FormatRecord(Record{std::string(kRecordingMagic)}
                             .Add("version", kRecordingVersion)
                             .Add("launch", launch)
                             .Add("process", process_)
                             .Add("host", HostName())
                             .Add("pid", getpid()));
  // The environment is read here, since the job may change it while another thread reads.
  for (const Record& note : DescribeHost()) buffer_ += FormatRecord(note);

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
  buffer_ += FormatRecord(Record{"note"}.Add(key, stored));
}

void Recorder::SetGradientBytes(std::vector<double> bytes) {
  const std::lock_guard lock(mutex_);
  builder_.SetGradientBytes(std::move(bytes));
}

void Recorder::AddMarks(std::span<const double> marks) {
  const std::lock_guard lock(mutex_);
  for (; marks.size() >= 3; marks = marks.subspan(3)) {
    const std::optional<StepRecord> step = builder_.Add(static_cast<Mark>(marks[0]), marks[1], marks[2]);
    if (!step) continue;
    if (!builder_.layout().bytes.empty() && !std::exchange(has_layout_, true))
      buffer_ += FormatRecord(ToRecord(builder_.layout()));
    sampler_.Add(*step, buffer_);
    ++steps_;
  }
  if (buffer_.size() > kLargestBufferBytes) error_ = ETIMEDOUT;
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
  MachineSampler machine;
  Clock::time_point last_sum = Clock::now();
  std::unique_lock lock(mutex_);
  for (bool is_last = false; !is_last && error_ == 0;) {
    is_last = changed_.wait_for(lock, kWritePeriod, [&] { return closing_; });
    if (is_last || Clock::now() - last_sum >= kSumPeriod) {
      sampler_.Flush(buffer_);
      last_sum = Clock::now();
    }
    std::string text = std::exchange(buffer_, {});
    const std::string gpu = gpu_;
    const bool is_warm = steps_ >= kWarmUpSteps;
    lock.unlock();
    if (is_warm) text += machine.Sample(gpu, is_last);
    Write(text);
    lock.lock();
  }
  if (descriptor_ >= 0) close(descriptor_);
  closed_ = true;
  changed_.notify_all();
}

}  // namespace paceline
