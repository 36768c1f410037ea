#include "runtime/machine_sampler.h"

#include <algorithm>

#include "recording/format.h"

namespace paceline {
namespace {

constexpr double kUnsettledSteps = 2;
// In seconds.
constexpr double kShortestPeriod = 0.25;
constexpr double kIdleStatusPeriod = 2;
constexpr double kLongestStatusPeriod = 10;
constexpr double kLongestLoadPeriod = 60;

}  // namespace

std::string MachineSampler::Sample(ProcessStatus status, const std::string& gpu, bool is_last) {
  std::string lines = status.steps >= kUnsettledSteps ? SampleLoad(status.seconds, gpu, is_last) : "";
  const double age = status.seconds - first_status_.value_or(status.seconds);
  // Steps show that a job lives. Without them, a live view needs a status to tell the age of the last one.
  const double longest = status.idle_seconds >= kIdleStatusPeriod ? kIdleStatusPeriod : kLongestStatusPeriod;
  if (first_status_ && !is_last && status.seconds - last_status_ < std::clamp(age / 100, kShortestPeriod, longest))
    return lines;
  first_status_ = first_status_.value_or(status.seconds);
  last_status_ = status.seconds;
  ReadMemory(status);
  status.sent_bytes = SentBytes(interface_);
  return lines + FormatRecord(ToRecord(status));
}

std::string MachineSampler::SampleLoad(double now, const std::string& gpu, bool is_last) {
  if (last_load_ && now - *last_load_ < (is_last ? kShortestPeriod : load_period_)) return "";
  const CpuSeconds cpu = ReadCpuSeconds();
  std::string lines;
  if (last_load_) {
    const double seconds = now - *last_load_;
    const auto mean = [&](double CpuSeconds::*time) { return std::max(0.0, cpu.*time - last_cpu_.*time) / seconds; };
    Record record{"cpu"};
    record.Add("seconds", seconds)
        .Add("threads_running", mean(&CpuSeconds::running))
        .Add("threads_waiting", mean(&CpuSeconds::waiting));
    if (cpu.idle > 0) record.Add("idle_cpus", mean(&CpuSeconds::idle));
    lines = FormatRecord(record);
    load_period_ = std::min(2 * load_period_, kLongestLoadPeriod);
  }
  if (!monitor_ && !gpu.empty()) monitor_.emplace(gpu);
  if (const std::optional<Record> state = monitor_ && !is_last ? monitor_->Sample() : std::nullopt)
    lines += FormatRecord(*state);
  last_load_ = now;
  last_cpu_ = cpu;
  return lines;
}

}  // namespace paceline
