#include "ingest/trace/step_parts.h"

#include <algorithm>

// Each moment goes to the first part that claims it, so the parts add up to the step.

namespace paceline {
namespace {

constexpr int64_t kTimelineSlices = 60;
constexpr double kFallingBehindShare = 0.15;

class Claims {
 public:
  void Add(Part part, const Intervals& moments) {
    Intervals& own = parts_[static_cast<size_t>(part)];
    own = own.Union(moments.Without(claimed_));
    claimed_ = claimed_.Union(moments);
  }

  std::array<int64_t, kPartCount> In(Stretch window) const {
    std::array<int64_t, kPartCount> lengths{};
    for (size_t part = 0; part < kPartCount; ++part) lengths[part] = parts_[part].LengthIn(window);
    lengths[static_cast<size_t>(Part::kOther)] = window.length() - claimed_.LengthIn(window);
    return lengths;
  }

 private:
  std::array<Intervals, kPartCount> parts_;
  Intervals claimed_;
};

const Intervals& Busy(const DeviceActivity& device, Part part) { return device.busy[static_cast<size_t>(part)]; }

Claims ClaimOnDevice(const CpuActivity& cpu, const DeviceActivity& device) {
  Claims claims;
  for (auto part = Part::kForward; part < Part::kData; part = static_cast<Part>(static_cast<int>(part) + 1))
    claims.Add(part, Busy(device, part));
  claims.Add(Part::kData, cpu.loader);
  claims.Add(Part::kCommunication, cpu.collectives);
  claims.Add(Part::kAfterSync, cpu.after_syncs);
  claims.Add(Part::kLaunching, cpu.operators);
  return claims;
}

// A node of backward may be waiting for a collective, so beside one only the operators that do math count as computing.
Claims ClaimOnCpu(const CpuActivity& cpu) {
  const Intervals computing = cpu.operators.Without(cpu.collectives).Union(cpu.math);
  Claims claims;
  claims.Add(Part::kData, cpu.loader);
  claims.Add(Part::kForward, computing.Without(cpu.backward).Without(cpu.optimizer));
  claims.Add(Part::kOptimizer, computing.Without(cpu.backward));
  claims.Add(Part::kBackward, computing);
  claims.Add(Part::kCommunication, cpu.collectives);
  return claims;
}

// When the CPU runs further ahead with each step, its steps are too short, and the device's are the job's.
std::vector<Stretch> PacingWindows(const StepWindows& steps, const DeviceActivity& device) {
  const int64_t on_cpu = steps.windows.back().end - steps.windows[0].start;
  const int64_t on_device = device.caught_up.back() - device.caught_up[0];
  if (Seconds(on_device) <= (1 + kFallingBehindShare) * Seconds(on_cpu)) return steps.windows;
  std::vector<Stretch> windows;
  for (size_t i = 1; i < device.caught_up.size(); ++i)
    windows.push_back({device.caught_up[i - 1], device.caught_up[i]});
  return windows;
}

GpuTotals TotalsOf(const DeviceActivity& device) {
  const Intervals compute =
      Busy(device, Part::kForward).Union(Busy(device, Part::kBackward)).Union(Busy(device, Part::kOptimizer));
  const Intervals& communication = Busy(device, Part::kCommunication);
  return {Seconds(compute.Length()), Seconds(communication.Length()),
          Seconds(communication.Length() - communication.Without(compute).Length()), device.copies};
}

void SetTimeline(const Claims& claims, std::vector<Stretch> windows, Trace& trace) {
  std::ranges::sort(windows, {}, &Stretch::length);
  const Stretch typical = windows[(windows.size() - 1) / 2];
  const int64_t slice = typical.length() / kTimelineSlices;
  trace.timeline_start = typical.start;
  trace.timeline_duration = typical.length();
  for (int64_t i = 0; i < kTimelineSlices && slice > 0; ++i) {
    const std::array<int64_t, kPartCount> lengths =
        claims.In({typical.start + i * slice, typical.start + (i + 1) * slice});
    trace.timeline.push_back(static_cast<Part>(std::ranges::max_element(lengths) - lengths.begin()));
  }
}

}  // namespace

void DivideSteps(const StepWindows& steps, const CpuActivity& cpu, const DeviceActivity& device, Trace& trace) {
  if (device.index) trace.gpu = TotalsOf(device);
  const Claims claims = device.index ? ClaimOnDevice(cpu, device) : ClaimOnCpu(cpu);
  const Intervals communication = Busy(device, Part::kCommunication).Union(cpu.collectives);
  const std::vector<Stretch> windows = PacingWindows(steps, device);
  const auto count = static_cast<double>(windows.size());
  for (size_t i = 0; i < windows.size(); ++i) {
    StepTimes& step = trace.steps.emplace_back();
    step.number = steps.numbers[i];
    step.duration = Seconds(windows[i].length());
    const std::array<int64_t, kPartCount> parts = claims.In(windows[i]);
    std::ranges::transform(parts, step.parts.begin(), Seconds);
    step.hidden_communication =
        Seconds(communication.LengthIn(windows[i]) - parts[static_cast<size_t>(Part::kCommunication)]);
    step.in_loader = Seconds(cpu.loader.LengthIn(steps.windows[i]));
    step.in_syncs = Seconds(cpu.syncs.LengthIn(steps.windows[i]));
    trace.mean.Add(step, count);
    trace.norm_seconds += Seconds(cpu.sync_batch_norm.LengthIn(steps.windows[i])) / count;
  }
  SetTimeline(claims, windows, trace);
}

}  // namespace paceline
