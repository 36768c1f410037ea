#pragma once

#include <optional>

#include "model/fact.h"
#include "model/trace.h"

namespace paceline {

// One kind of work in a profile, for each step.
struct ProfilePart {
  double seconds = 0;
  double calls = 0;
  std::optional<Source> largest;
};

struct ProfileBreakdown {
  Source whole;
  int rank = -1;
  bool is_trace = false;
  std::optional<Source> step;  // Absent if the steps are not marked.
  double step_seconds = 0;
  std::optional<double> device_seconds;  // All kernels and copies; absent in a profile of the CPU alone.
  double kernel_seconds = 0;             // Of those that compute.
  ProfilePart communication;
  ProfilePart copies;      // Between host and device.
  ProfilePart host_reads;  // Calls that make the CPU wait for the device.
  ProfilePart launches;
  ProfilePart data;
  ProfilePart sync_batch_norm;
};

// Empty if the table does not show how long the profile lasted.
std::optional<ProfileBreakdown> BreakDown(const Fact<Profile>& fact);
// A trace knows more: its parts are only the time that nothing hides. `most_exposed` is what other ranks allow.
ProfileBreakdown BreakDown(const Fact<SharedTrace>& fact, double most_exposed);

Source SourceOf(const Trace& trace, const NameTotal& total);

}  // namespace paceline
