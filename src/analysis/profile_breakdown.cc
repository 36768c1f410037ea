#include "analysis/profile_breakdown.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

using Names = std::initializer_list<std::string_view>;

ProfilePart Sum(const Profile& profile, Names prefixes, double ProfileRow::*time, double steps) {
  ProfilePart part;
  double longest = -1;
  for (const ProfileRow& row : profile.rows) {
    if (!StartsWithAny(row.name, prefixes)) continue;
    part.seconds += row.*time / steps;
    part.calls += row.calls / steps;
    if (row.*time > longest) std::tie(longest, part.largest) = std::pair(row.*time, row.source);
  }
  return part;
}

template <typename Predicate>
ProfilePart Sum(const Trace& trace, Predicate wanted) {
  ProfilePart part;
  const NameTotal* largest = nullptr;
  for (const NameTotal& total : trace.totals) {
    if (!wanted(total)) continue;
    part.seconds += total.seconds;
    part.calls += total.calls;
    if (largest == nullptr || total.seconds > largest->seconds) largest = &total;
  }
  if (largest != nullptr) part.largest = SourceOf(trace, *largest);
  return part;
}

// Leaves the part with those that are not known to be large, and with their share of the exposed time.
void KeepSmallCollectives(const Trace& trace, double exposed, ProfilePart& part) {
  constexpr double kLargeBytes = 4 << 20;
  double small_seconds = 0;
  part.calls = 0;
  for (const TracedCollective& collective : trace.collectives) {
    if (collective.bytes >= kLargeBytes) continue;
    part.calls += 1.0 / static_cast<double>(trace.steps.size());
    small_seconds += static_cast<double>(collective.duration) / 1e9 / static_cast<double>(trace.steps.size());
  }
  part.seconds = part.seconds > 0 ? exposed * small_seconds / part.seconds : 0;
}

// A table shows the same work at several levels, such as an operator and its kernel, so only one level may count.
ProfilePart FirstPresent(std::initializer_list<ProfilePart> levels) {
  const auto* level = std::ranges::find_if(levels, [](const ProfilePart& part) { return part.seconds > 0; });
  return level == levels.end() ? ProfilePart() : *level;
}

}  // namespace

std::optional<ProfileBreakdown> BreakDown(const Fact<Profile>& fact) {
  const Profile& profile = fact.value;
  ProfileBreakdown parts{.whole = fact.source, .rank = fact.scope.rank, .step_seconds = profile.StepSeconds()};
  if (const ProfileRow* step_row = profile.FindRow("ProfilerStep")) parts.step = step_row->source;
  const double steps = profile.Steps();
  if (parts.step_seconds <= 0) return std::nullopt;
  if (profile.device_seconds) parts.device_seconds = *profile.device_seconds / steps;

  const auto on_cpu = [&](Names names) { return Sum(profile, names, &ProfileRow::cpu_seconds, steps); };
  const auto on_device = [&](Names names) { return Sum(profile, names, &ProfileRow::device_seconds, steps); };
  parts.communication = FirstPresent({on_device({"ncclKernel", "ncclDevKernel", "ncclAll", "void nccl"}),
                                      on_device({"nccl:"}), on_device({"record_param_comms"}), on_cpu({"gloo:"})});
  parts.copies = on_device({"Memcpy HtoD", "Memcpy DtoH"});
  parts.host_reads = FirstPresent({on_cpu({"cudaStreamSynchronize", "cudaDeviceSynchronize"}),
                                   on_cpu({"aten::item", "aten::nonzero"}), on_cpu({"aten::_local_scalar_dense"})});
  parts.launches = on_cpu({"cudaLaunchKernel", "cuLaunchKernel"});
  parts.data = on_cpu({"enumerate(DataLoader)"});
  parts.sync_batch_norm = FirstPresent({on_cpu({"SyncBatchNorm"}), on_cpu({"aten::batch_norm_gather_stats"})});
  parts.kernel_seconds = parts.device_seconds.value_or(0) - parts.communication.seconds - parts.copies.seconds;
  return parts;
}

ProfileBreakdown BreakDown(const Fact<SharedTrace>& fact, double most_exposed) {
  const Trace& trace = *fact.value;
  const StepTimes<double>& mean = trace.mean;
  ProfileBreakdown parts{.whole = fact.source,
                         .rank = trace.rank,
                         .is_trace = true,
                         .step_seconds = mean.duration,
                         .kernel_seconds = mean.Compute()};
  // Past a cut, a GPU may only seem idle.
  if (trace.gpu && !trace.is_cut) parts.device_seconds = mean.duration - mean.Idle();
  parts.launches = Sum(trace, [](const NameTotal& total) { return total.kind == WorkKind::kKernel; });
  parts.launches.seconds = mean[Part::kLaunching];
  parts.copies =
      Sum(trace, [](const NameTotal& total) { return total.kind == WorkKind::kCopy && Contains(total.name, "host"); });
  parts.copies.seconds = mean.Sum(Part::kCopyToDevice, Part::kCopyToHost);
  if (!trace.has_steps) return parts;

  parts.step = fact.source;
  // An .item() is counted by the wait inside it, which one on a CPU tensor does not have.
  parts.host_reads =
      Sum(trace, [](const NameTotal& total) { return total.kind == WorkKind::kSync && total.name != "aten::item"; });
  parts.communication = Sum(trace, [](const NameTotal& total) { return total.kind == WorkKind::kCollective; });
  const double exposed = std::min(most_exposed, mean[Part::kCommunication]);
  KeepSmallCollectives(trace, exposed, parts.communication);
  // Its calls also wait for the kernels before them, which is no loss.
  parts.sync_batch_norm = Sum(trace, [](const NameTotal& total) { return total.name.starts_with("SyncBatchNorm"); });
  parts.sync_batch_norm.calls = trace.norm_calls;
  parts.sync_batch_norm.seconds = std::min(trace.norm_seconds, exposed + mean[Part::kAfterSync]);
  return parts;
}

Source SourceOf(const Trace& trace, const NameTotal& total) {
  return {trace.file, 0,
          fmt::format("{}: {}, {}{}{}", total.name, FormatCalls(total.calls), FormatSeconds(total.seconds),
                      trace.has_steps ? " a step" : "", total.line.empty() ? "" : ", at " + std::string(total.line))};
}

}  // namespace paceline
