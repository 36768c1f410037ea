#include "ingest/trace/device_activity.h"

#include <algorithm>
#include <limits>

#include "base/interning.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr int64_t kLongKernelNanoseconds = 100'000;  // An idle GPU ends shorter ones before their launch returns.
constexpr double kLargeCopyBytes = 4 << 20;          // Its time is the bus's, and not the call's.

const DeviceLaunch* LaunchOf(const Span& span, const CpuActivity& cpu) {
  const auto launch = std::ranges::lower_bound(cpu.launches, span.link, {}, &DeviceLaunch::link);
  return launch != cpu.launches.end() && launch->link == span.link ? &*launch : nullptr;
}

const Payload& PayloadOf(const Span& span, const TraceEvents& events) {
  const auto found = events.device_payloads.find(span.link);
  return events.payloads[found == events.device_payloads.end() ? 0 : found->second];
}

Part PartOf(Role role, const DeviceLaunch* launch) {
  switch (role) {
    case Role::kCollectiveKernel: return Part::kCommunication;
    case Role::kCopyToDevice: return Part::kCopyToDevice;
    case Role::kCopyToHost: return Part::kCopyToHost;
    case Role::kCopyOnDevice: return Part::kCopyOnDevice;
    default: return launch == nullptr ? Part::kForward : launch->phase;
  }
}

// Since 2024 the kernel says what it carries. Before, only the call on the CPU did.
Collective Describe(const Span& span, std::string_view operation_in_name, const Payload& own,
                    const CollectiveCallOnCpu* call) {
  Collective collective{.operation = std::string(OperationIn(own.operation)),
                        .group = ToUtf8(own.group),
                        .group_size = own.group_size,
                        .bytes = own.bytes,
                        .start = span.start,
                        .duration = span.duration};
  if (collective.operation.empty() && call != nullptr) collective.operation = call->operation;
  if (collective.operation.empty()) collective.operation = operation_in_name.empty() ? "collective" : operation_in_name;
  if (collective.bytes == 0 && call != nullptr) collective.bytes = call->payload->bytes;
  return collective;
}

}  // namespace

DeviceActivity WalkStreams(const TraceEvents& events, std::span<const Meaning> meanings, const StepWindows& steps,
                           const CpuActivity& cpu, NameTotals& totals) {
  std::vector<int64_t> bounds;
  for (const Stretch& window : steps.windows) bounds.push_back(window.start);
  bounds.push_back(steps.windows.back().end);
  DeviceActivity device{.caught_up = bounds};

  for (const Track& track : events.tracks) {
    if (!track.on_device) continue;
    if (!device.index) device.index = track.process;
    for (const Span& span : track.spans) {
      const Meaning& meaning = meanings[span.name];
      const DeviceLaunch* launch = LaunchOf(span, cpu);
      const int step = steps.IndexAt(launch == nullptr ? span.start : launch->time.start);
      device.busy[static_cast<size_t>(PartOf(meaning.role, launch))].Add(span.start, span.end());
      if (launch != nullptr) {
        const auto next = static_cast<size_t>(std::ranges::upper_bound(bounds, launch->time.start) - bounds.begin());
        if (next < bounds.size()) device.caught_up[next] = std::max(device.caught_up[next], span.end());
      }
      std::string_view name = meaning.name;
      if (meaning.role == Role::kCollectiveKernel) {
        const CollectiveCallOnCpu* call =
            launch != nullptr && launch->call != 0 ? &cpu.calls[launch->call - 1] : nullptr;
        Collective collective = Describe(span, meaning.name, PayloadOf(span, events), call);
        name = Intern(collective.operation);
        if (step >= 0) collective.step = steps.numbers[step], device.collectives.push_back(collective);
      } else if (meaning.role == Role::kKernel) {
        if (launch != nullptr && span.duration > kLongKernelNanoseconds) {
          ++device.long_kernels;
          device.awaited_kernels += span.start >= launch->time.start && span.end() <= launch->time.end;
        }
      } else if (events.names[span.name].category == Category::kCopy) {
        ++device.copies;
        if (const double bytes = PayloadOf(span, events).bytes; bytes >= kLargeCopyBytes && span.duration > 0)
          device.pinned_bytes_per_second =
              std::max(device.pinned_bytes_per_second, bytes * 1e9 / static_cast<double>(span.duration));
      }
      totals.Add(totals.Find(meaning.kind, name, launch == nullptr ? "" : launch->line), step, span.duration, 1);
    }
  }
  for (Intervals& intervals : device.busy) intervals.Close();
  for (size_t i = 1; i < bounds.size(); ++i)
    device.caught_up[i] = std::max(device.caught_up[i], device.caught_up[i - 1]);
  return device;
}

}  // namespace paceline
