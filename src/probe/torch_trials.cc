#include "probe/torch_trials.h"

#include <algorithm>
#include <cmath>
#include <list>

#include "base/text.h"
#include "control/helper_process.h"
#include "host/host_facts.h"
#include "host/own_credentials.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
constexpr auto kWaitAfterFailure = 1s;

const Record* Last(const Records& records, std::string_view type) {
  const auto found = std::find_if(records.rbegin(), records.rend(), [&](const Record& r) { return r.type == type; });
  return found == records.rend() ? nullptr : &*found;
}

std::vector<std::string> Pythons(const ProbeOptions& options) {
  if (!options.python.empty()) return {options.python};
  std::error_code ignored;
  const std::filesystem::path beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "python";
  return {"python", "python3", beside.string()};
}

}  // namespace

TorchTrials::TorchTrials(const ProbeOptions& options, const std::vector<GpuMonitor>& gpus) : options_(options) {
  // Skip busy GPUs: a CUDA context takes memory from their jobs.
  std::vector<std::string> uuids;
  for (const GpuMonitor& gpu : gpus) {
    if (!gpu.Processes().empty()) continue;
    free_gpus_.push_back(gpu);
    uuids.push_back(gpu.Uuid());
  }
  if (!gpus.empty()) variables_["CUDA_VISIBLE_DEVICES"] = Join(uuids, ",");
}

Records TorchTrials::DescribeWith(const std::string& python) const {
  HelperProcess helper({python, options_.trial_script.string(), "describe"}, variables_);
  std::map<size_t, Record> loaded;
  for (const Deadline deadline = In(kLongestTorchStart); !helper.Read(In(kTick)) && !HasPassed(deadline);) {
    const Records so_far = ParseRecords(helper.output());
    if (so_far.empty() || so_far.back().type != "loading") continue;
    const auto device = static_cast<size_t>(so_far.back().Whole("device"));
    if (device < free_gpus_.size()) loaded[device] = free_gpus_[device].Describe();
  }
  Records records;
  for (const Record& record : ParseRecords(helper.output())) {
    if (IsOneOf(record.type, {"version", "torch"})) records.push_back(record);
    if (record.type == "untried")
      records.push_back(Record{"untried"}.Add("why", WithoutCredentials(record.Text("why"))));
    if (record.type != "product") continue;
    const auto device = static_cast<size_t>(record.Whole("device"));
    const std::string index =
        device < free_gpus_.size() ? free_gpus_[device].Describe().String("index") : record.String("device");
    records.push_back(Record{"product"}
                          .Add("device", record.Find("device") ? "GPU " + index : "CPU")
                          .Add("model", record.Text("model"))
                          .Add("gflops", std::round(record.Number("gflops"))));
  }
  for (const auto& [device, state] : loaded) records.push_back(state);
  return records;
}

Records TorchTrials::Describe() {
  if (!options_.uses_torch) return {Record{"untried"}.Add("why", "--no-torch was given")};
  for (const std::string& python : Pythons(options_)) {
    Records records = DescribeWith(python);
    if (records.empty()) continue;
    python_ = python;
    return records;
  }
  return {Record{"untried"}.Add("why", "no Python with torch was found")};
}

Record TorchTrials::AllReduce(const Record& order, std::map<std::string, std::string> settings) const {
  const std::string backend = order.Text("backend") == "nccl" ? "nccl" : "gloo";
  Record trial = Record{"trial"}.Add("backend", backend);
  if (order.Number("p2p_off") > 0) {
    settings["NCCL_P2P_DISABLE"] = "1";
    trial.Add("p2p_off", 1);
  }
  settings.insert(variables_.begin(), variables_.end());
  settings["MASTER_ADDR"] = order.Text("master");
  settings["MASTER_PORT"] = std::to_string(order.Whole("port"));
  settings["WORLD_SIZE"] = std::to_string(order.Whole("size"));
  std::list<HelperProcess> ranks;
  for (int local = 0; !python_.empty() && local < std::min(order.Whole("ranks"), kMostTrialRanks); ++local) {
    settings["LOCAL_RANK"] = std::to_string(local);
    settings["RANK"] = std::to_string(order.Whole("first") + local);
    ranks.emplace_back(std::vector<std::string>{python_, options_.trial_script.string(), backend}, settings);
  }

  // The clock starts once torch is loaded.
  Deadline deadline = In(kLongestTorchStart);
  for (bool all_ended = false; !all_ended && !HasPassed(deadline);) {
    all_ended = true;
    bool all_started = true;
    for (HelperProcess& rank : ranks) {
      const bool has_ended = rank.Read(In(kTick / ranks.size()));
      all_ended &= has_ended;
      all_started &= Last(ParseRecords(rank.output()), "stage") != nullptr;
      if (has_ended && Last(ParseRecords(rank.output()), "done") == nullptr)
        deadline = std::min(deadline, In(kWaitAfterFailure));
    }
    if (all_started) deadline = std::min(deadline, In(options_.timeout));
  }

  std::optional<Record> hung;
  double megabits = 0;
  for (HelperProcess& rank : ranks) {
    const bool has_ended = rank.Read(In(0s));
    const Records records = ParseRecords(rank.output());
    if (const Record* done = Last(records, "done")) {
      megabits = done->Number("mbit");
      continue;
    }
    const Record* stage = Last(records, "stage");
    const Record* error = Last(records, "error");
    Record result = trial;
    result.Add("result", has_ended ? "failed" : "hung").Add("stage", stage == nullptr ? "import" : stage->Text("name"));
    if (has_ended)
      return result.Add("error", error == nullptr ? "it crashed" : WithoutCredentials(error->Text("text")));
    hung = result;
  }
  return hung ? *hung : trial.Add("result", ranks.empty() ? "failed" : "ok").Add("mbit", megabits);
}

}  // namespace paceline
