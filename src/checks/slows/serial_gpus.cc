#include <algorithm>
#include <map>

#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "serial-gpus",
    .kind = FindingKind::kSlows,
    .title = "One process holds several GPUs, which take turns",
    .detects =
        "nvidia-smi shows one process alone on several GPUs, of which only one is busy; or the job uses DataParallel "
        "or "
        "a device_map, and more GPUs gain little.",
    .why =
        "A device_map puts each layer on one GPU, so one computes while the others wait: it adds memory, not speed. "
        "DataParallel copies the model to each GPU in every step, from one Python process, and gathers all results on "
        "the first.",
    .fix = "Start a process for each GPU, with DDP, or with FSDP or ZeRO if the model does not fit on one.",
    .not_when = "Each GPU has a process of its own, and one snapshot caught some of them idle; or all GPUs are busy.",
};

constexpr std::string_view kHeadline = "One process holds several GPUs, which take turns.";
constexpr double kBusyPercent = 30;
constexpr double kTurnsPercent = 130;  // GPUs that take turns add up to one. A sample may count a little twice.

const Fact<Event>* FindSplit(const RunAnalysis& run) {
  if (run.HasGroup() || (run.launch() != nullptr && run.launch()->value.launcher != "python" && run.launched_size > 1))
    return nullptr;
  const Fact<Event>* map = run.facts.Find(EventKind::kUsesDeviceMap);
  return map != nullptr ? map : run.facts.Find(EventKind::kUsesDataParallel);
}

std::string_view NameOf(const Fact<Event>& split) {
  return split.value.kind == EventKind::kUsesDeviceMap ? "a device_map" : "DataParallel";
}

FindingBuilder Add(const RunAnalysis* run, bool decides, std::optional<int> gpus, Findings& out) {
  return out.Add(run, decides, std::string(kHeadline))
      .Fix(
          "Start a process for each GPU, and leave out DataParallel or device_map. The Hugging Face Trainer and "
          "Lightning then use DDP; a script of your own must wrap its model in DistributedDataParallel. If the model "
          "does not fit on one GPU, use FSDP or ZeRO.",
          {fmt::format("torchrun --nproc-per-node {} YOUR_SCRIPT", gpus ? std::to_string(*gpus) : "gpu")});
}

// The GPUs of the process that has most of them to itself. Under DDP a rank may touch other GPUs, but their own ranks
// are there too.
std::vector<const Fact<GpuProcess>*> FindSoleHolder(const Facts& machine) {
  std::map<int, int> processes_on;
  for (const Fact<GpuProcess>& process : machine.Of<GpuProcess>()) ++processes_on[process.value.gpu];
  std::map<int, std::vector<const Fact<GpuProcess>*>> held;
  for (const Fact<GpuProcess>& process : machine.Of<GpuProcess>()) {
    if (processes_on[process.value.gpu] == 1) held[process.value.pid].push_back(&process);
  }
  const auto most = std::ranges::max_element(held, {}, [](const auto& entry) { return entry.second.size(); });
  return most == held.end() || most->second.size() < 2 ? std::vector<const Fact<GpuProcess>*>() : most->second;
}

bool CheckSnapshots(const Study& study, Findings& out) {
  struct Load {
    double sum = 0;
    double samples = 0;
    const Fact<GpuState>* first = nullptr;
  };
  const std::vector<const Fact<GpuProcess>*> held = FindSoleHolder(study.machine);
  std::map<int, Load> loads;
  for (const Fact<GpuProcess>* process : held) loads[process->value.gpu] = {};
  for (const Fact<GpuState>& state : study.machine.Of<GpuState>()) {
    const auto load = loads.find(state.value.index);
    if (load == loads.end() || !state.value.utilization_percent) continue;
    load->second = {load->second.sum + *state.value.utilization_percent, load->second.samples + 1,
                    load->second.first != nullptr ? load->second.first : &state};
  }
  double total = 0;
  for (const auto& [index, load] : loads) {
    if (load.first == nullptr) return false;
    total += load.sum / load.samples;
  }
  if (total < kBusyPercent || total > kTurnsPercent || std::ranges::any_of(study.runs, &Run::HasGroup)) return false;
  const auto run = std::ranges::find_if(study.runs, [](const RunAnalysis& own) { return FindSplit(own) != nullptr; });
  const Fact<Event>* split = run == study.runs.end() ? nullptr : FindSplit(*run);
  // One snapshot may have caught a pause, unless the job is known to work this way.
  FindingBuilder finding = Add(split != nullptr ? &*run : nullptr, split != nullptr, std::ssize(held), out);
  finding
      .Because(fmt::format("Process {} is alone on {} GPUs, whose utilization adds up to {:.0f}% of a possible {}%. {}",
                           held[0]->value.pid, held.size(), total, 100 * held.size(),
                           split != nullptr ? fmt::format("The job uses {}.", NameOf(*split))
                                            : "DataParallel and device_map look like this."))
      .Costs(1 - total / (100 * static_cast<double>(held.size())))
      .Cite(split)
      .Cite(held[0])
      .Cite(held[1]);
  for (const auto& [index, load] : loads) finding.Cite(load.first);
  return true;
}

void CheckRun(const RunAnalysis& run, Findings& out) {
  const Fact<Event>* split = FindSplit(run);
  if (split == nullptr || run.Failed()) return;
  if (const std::optional<Contrast>& loss = run.scaling_loss; loss && 1 - loss->lost_share < kPoorEfficiency) {
    Add(&run, !run.IsDisputed() && !loss->reference->IsDisputed(), run.world_size, out)
        .Because(fmt::format("The job uses {}, and takes {}: {:.2f}x the throughput of {}.", NameOf(*split),
                             DescribePaces(run, *loss), loss->speedup.ratio, DescribeSize(*loss->reference)))
        .Costs(loss->lost_share)
        .Cite(split)
        .Cite(run.timing_source)
        .Cite(loss->reference->timing_source);
  } else if (split->value.kind == EventKind::kUsesDeviceMap && split->basis == Basis::kMeasured) {
    Add(&run, false, std::nullopt, out)
        .Because(
            "Transformers takes the model's layers to be spread over the GPUs, of which only one then computes at a "
            "time. It says the same of a model that lies on one GPU other than the default.")
        .Cite(split);
  } else if (!run.scaling_loss && run.IsTimed() && (split->basis == Basis::kMeasured || run.world_size != 1)) {
    out.Ask(fmt::format("Do the GPUs take turns? The job uses {}.", NameOf(*split)),
            "While it trains, add the output of this to the input:", {"nvidia-smi"});
  }
}

void CheckStudy(const Study& study, Findings& out) {
  if (CheckSnapshots(study, out)) return;
  for (const RunAnalysis& run : study.runs) CheckRun(run, out);
}

}  // namespace

Check SerialGpusCheck() {
  return {.explanation = kExplanation,
          .explains = {"not-distributed", "no-distributed-sampler", "slow-gpu-link", "gpu-starved", "device-copies"},
          .check_study = CheckStudy};
}

}  // namespace paceline
