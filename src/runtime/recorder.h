#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include "host/process_usage.h"
#include "recording/format.h"
#include "recording/step_sampler.h"
#include "runtime/sample_schedule.h"
#include "runtime/step_builder.h"

namespace paceline {

// Records one process into one new file. The training thread only fills a buffer; a thread of the recorder's own does
// all that could block, so a slow or full disk never holds up a step.
class Recorder {
 public:
  Recorder(std::string folder, std::string_view launch, void (*request_sample)() = nullptr);

  void Note(std::string_view key, std::string_view value);
  void SetGradientBytes(std::vector<double> bytes);
  // Triples of mark, seconds and value.
  void AddMarks(std::span<const double> marks);
  std::vector<size_t> MarkedGradients();
  void WatchGpu(std::string device);
  void SetDeviceMemory(double bytes, double peak_bytes, double free_bytes);
  void AddSample(StackSample sample);
  // Writes what is left, waiting only briefly for it. Nothing may be added afterwards.
  void Close();

  // The errno that ended the writing, or 0.
  int error() const { return error_; }

 private:
  // Of the process, in seconds.
  double Age() const;
  void AddStep(StepRecord step);
  void WriteLoop();
  void Write(const std::string& text);

  const std::string folder_;
  const std::string process_;
  void (*const request_sample_)();
  const std::chrono::steady_clock::time_point opened_;
  const double age_when_opened_;
  std::string interface_;
  int descriptor_ = -1;
  std::atomic<int> error_ = 0;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::string buffer_;
  StepBuilder builder_;
  StepSampler sampler_;
  SampleSchedule schedule_;
  ProcessStatus status_;
  double last_step_age_ = 0;
  QueueClock queue_clock_;
  double queued_seconds_ = 0;
  double queue_read_age_ = 0;
  bool has_layout_ = false;
  std::string gpu_;
  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace paceline
