// The C ABI that python/paceline/agent/native.py loads. No exception crosses it. A recorder is never freed, since its
// thread may outlive the interpreter.

#include <algorithm>
#include <cerrno>

#include "host/interface_fix.h"
#include "host/interfaces.h"
#include "runtime/recorder.h"
#include "runtime/sample_request.h"

namespace {

using paceline::Recorder;

// Returns the call's result, or minus the errno that has stopped the recording.
template <typename Call>
int64_t Guarded(Recorder* recorder, Call call) noexcept {
  try {
    const int64_t result = recorder->error() == 0 ? call() : 0;
    return recorder->error() == 0 ? result : -recorder->error();
  } catch (const std::exception&) {
    return -ENOMEM;
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Recorder* paceline_open(const char* folder, const char* launch) noexcept {
  try {
    return new Recorder(folder, launch, paceline::RequestSample);
  } catch (const std::exception&) {
    return nullptr;
  }
}

int64_t paceline_note(Recorder* recorder, const char* key, const char* value) noexcept {
  return Guarded(recorder, [&] { return recorder->Note(key, value), 0; });
}

int64_t paceline_watch_gpu(Recorder* recorder, const char* device) noexcept {
  return Guarded(recorder, [&] { return recorder->WatchGpu(device), 0; });
}

int64_t paceline_set_gradient_bytes(Recorder* recorder, const double* bytes, int64_t count) noexcept {
  return Guarded(recorder, [&] { return recorder->SetGradientBytes({bytes, bytes + count}), 0; });
}

int64_t paceline_add_marks(Recorder* recorder, const double* marks, int64_t count) noexcept {
  return Guarded(recorder, [&] { return recorder->AddMarks({marks, static_cast<size_t>(count)}), 0; });
}

int64_t paceline_set_device_memory(Recorder* recorder, int64_t bytes, int64_t peak_bytes, int64_t free_bytes) noexcept {
  return Guarded(recorder, [&] {
    recorder->SetDeviceMemory(static_cast<double>(bytes), static_cast<double>(peak_bytes),
                              static_cast<double>(free_bytes));
    return 0;
  });
}

int64_t paceline_add_sample(Recorder* recorder, const char* phase, const char* at, const char* inside,
                            int64_t backwards, int64_t progress) noexcept {
  return Guarded(recorder, [&] {
    recorder->AddSample({0, phase, at, inside, static_cast<double>(backwards), static_cast<double>(progress)});
    return 0;
  });
}

// Returns how many numbers it wrote: none until the layout is known.
int64_t paceline_marked_gradients(Recorder* recorder, double* numbers, int64_t capacity) noexcept {
  return Guarded(recorder, [&] {
    const std::vector<size_t> marked = recorder->MarkedGradients();
    return std::copy_n(marked.begin(), std::min(std::ssize(marked), capacity), numbers) - numbers;
  });
}

int64_t paceline_close(Recorder* recorder) noexcept {
  return Guarded(recorder, [&] { return recorder->Close(), 0; });
}

// Writes the value for the library's variable, a newline, and what it would have picked; or nothing.
void paceline_fix_interface(const char* master, int for_nccl, char* answer, int capacity) noexcept {
  constexpr const char* kAnyDistantHost = "192.0.2.1";  // Nothing is sent to it.
  try {
    const std::optional<paceline::InterfaceFix> fix = FixInterface(
        paceline::ReadHostNetwork(), for_nccl != 0 ? paceline::Library::kOfNccl : paceline::Library::kOfGloo,
        paceline::AddressTowards(master), paceline::AddressTowards(kAnyDistantHost));
    if (fix) (fix->value + "\n" + fix->replaced).copy(answer, capacity - 1);
  } catch (const std::exception&) {
    // The job starts as it would have.
  }
}

}  // extern "C"
#pragma GCC visibility pop
