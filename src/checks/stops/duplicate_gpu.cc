#include <algorithm>
#include <map>

#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "duplicate-gpu",
    .kind = FindingKind::kStops,
    .title = "Several ranks use one GPU",
    .detects = "NCCL reports \"Duplicate GPU detected\", or the ranks of one host all announce the same device.",
    .why = "NCCL refuses two ranks on one device. Without NCCL, they take turns on it while the other GPUs idle.",
    .fix =
        "Select the device from LOCAL_RANK before the first collective, and start no more ranks on a host than it has "
        "GPUs.",
    .not_when = "Each rank sees only its own device, which is then number 0 for all.",
};

constexpr std::string_view kHeadline = "Several ranks use the same GPU.";

FindingBuilder Add(const RunAnalysis* run, bool decides, std::string summary, Findings& out) {
  return out.Add(run, decides, std::string(kHeadline))
      .Because(std::move(summary))
      .Fix("Start no more ranks than there are visible GPUs, and do this in each before the first collective:",
           {R"(torch.cuda.set_device(int(os.environ["LOCAL_RANK"])))"});
}

// Two ranks of one host that name the same device.
std::pair<const Fact<Member>*, const Fact<Member>*> FindSharers(const RunAnalysis& run, bool by_bus_id) {
  std::map<std::pair<std::string, std::string>, const Fact<Member>*> users;
  for (const Fact<Member>& member : run.facts.Of<Member>()) {
    if (member.value.device.empty() || member.value.of_subgroup != by_bus_id) continue;
    const Fact<Member>& first = *users.try_emplace({member.scope.host, member.value.device}, &member).first->second;
    const bool share_host =
        !member.scope.host.empty() || run.hosts == 1 || first.value.local_rank != member.value.local_rank;
    if (share_host && (by_bus_id ? first.scope.pid != member.scope.pid : first.scope.rank != member.scope.rank))
      return {&first, &member};
  }
  return {};
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  const auto* event = run.facts.Find(EventKind::kDuplicateGpu);
  const auto [first, second] = FindSharers(run, false);
  const auto [first_on_bus, second_on_bus] = FindSharers(run, true);
  if (event != nullptr) {
    Add(&run, true, "NCCL found two ranks on one device and refused to go on.", out)
        .Cite(event)
        .Cite(first)
        .Cite(second);
  } else if (first_on_bus != nullptr && !run.Trains()) {
    Add(&run, true, "Two ranks of one host have the same bus id.", out).Cite(first_on_bus).Cite(second_on_bus);
  } else if (first != nullptr && !run.Trains() && !run.facts.Has(EventKind::kNcclInitComplete)) {
    Add(&run, false,
        fmt::format("Ranks of one host announce the same device, {}. That is right only if each sees no other.",
                    first->value.device),
        out)
        .Cite(first)
        .Cite(second);
  }
}

// nvidia-smi shows it without any log: all processes on one GPU, and the others idle.
void CheckStudy(const Study& study, Findings& out) {
  const std::vector<Fact<GpuProcess>>& processes = study.machine.Of<GpuProcess>();
  const auto is_job = [&](const RunAnalysis& run) {
    return run.world_size > 1 && run.world_size.value_or(0) / run.hosts.value_or(1) == std::ssize(processes);
  };
  const auto job = std::ranges::find_if(study.runs, is_job);
  if (processes.size() < 2 || job == study.runs.end()) return;
  const int gpu = processes[0].value.gpu;
  const bool has_other_gpus =
      std::ranges::any_of(study.machine.Of<GpuState>(), [&](const auto& state) { return state.value.index != gpu; });
  if (has_other_gpus && std::ranges::all_of(processes, [&](const auto& process) { return process.value.gpu == gpu; })) {
    Add(&*job, true,
        fmt::format("All {} processes are on GPU {}, and the other GPUs have none.", processes.size(), gpu), out)
        .Cite(&processes[0])
        .Cite(&processes[1]);
  }
}

}  // namespace

Check DuplicateGpuCheck() {
  return {.explanation = kExplanation,
          .explains = {"cuda-fault", "stuck-rank", "not-distributed"},
          .check_run = CheckRun,
          .check_study = CheckStudy};
}

}  // namespace paceline
