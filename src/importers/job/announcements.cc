// What trainers say about themselves at start-up: their ranks, devices, batch and model size.

#include <map>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/registry.h"

namespace paceline {
namespace {

template <Measure kMeasure>
void Count(const Line& line, const Match& match) {
  line.Emit(kMeasure, ParseCount(match[1]));
}

template <EventKind kKind>
void Mark(const Line& line, const Match& /*match*/) {
  line.Emit(kKind);
}

void TrainableParameters(const Line& line, const Match& match) {
  line.Emit(Measure::kParameters, ParseCount(match[1]));
  line.Emit(Measure::kTrainableParameters, ParseCount(match[1]));
}

// Any script's count, which may be of all parameters, of the trainable ones or of the frozen ones.
void HomeMadeParameters(const Line& line, const Match& match) {
  constexpr size_t kLeadBytes = 6;
  const size_t at = match[0].data() - line.text.data();
  const size_t lead = std::min(at, kLeadBytes);
  const std::string words = Lower(line.text.substr(at - lead, lead + match[0].size()));
  if (ContainsAny(words, {"frozen", "non trainable", "non_trainable", "nontrainable", "untrainable"})) return;
  if (ContainsAny(Lower(match[0]), {"trainable", "learnable"})) return TrainableParameters(line, match);
  line.Emit(Measure::kParameters, ParseCount(match[1]));
}

void ParameterType(const Line& line, const Match& match) {
  line.Emit(Setting{SettingKind::kOption, std::string(kParameterType), match.Text(1)});
}

void RankOfSize(const Line& line, const Match& match) {
  line.ForRank(match.Int(1)).Emit(Member{.group_size = match.Int(2)});
}

void GroupOfSize(const Line& line, const Match& match) {
  line.Emit(Measure::kWorldSize, match.Number(1));
  line.Emit(EventKind::kGroupUp);
}

// These trainers read the size from the group, once it is up.
void RankOfLiveGroup(const Line& line, const Match& match) {
  RankOfSize(line, match);
  line.Emit(EventKind::kGroupUp);
}

void GpuCount(const Line& line, const Match& match) {
  line.Emit(Measure::kWorldSize, match.Number(1));
  line.Emit(EventKind::kUsesGpu);
}

void MaskRcnnGpuCount(const Line& line, const Match& match) {
  GpuCount(line, match);
  line.Emit(EventKind::kBatchIsGlobal);
  line.Emit(EventKind::kFixedIterations);
}

void Detectron2Rank(const Line& line, const Match& match) {
  RankOfLiveGroup(line, match);
  line.Emit(EventKind::kBatchIsGlobal);
  line.Emit(EventKind::kFixedIterations);
}

void GlooPeers(const Line& line, const Match& match) {
  line.ForRank(match.Int(1)).Emit(Member{.group_size = match.Int(2) + 1, .of_subgroup = true});
  line.Emit(EventKind::kGroupUp);
}

void HostOfRank(const Line& line, const Match& match) {
  Line located = line.ForRank(match.Int(2));
  located.origin.scope.host = match[1];
  located.Emit(Member{});
}

void Backend(const Line& line, const Match& match) { EmitOption(line, kBackend, match[1], Basis::kMeasured); }

void SyncBatchNorm(const Line& line, const Match& /*match*/) {
  EmitOption(line, kSyncBatchNorm, "true", Basis::kMeasured);
}

void AnomalyDetection(const Line& line, const Match& /*match*/) {
  EmitOption(line, kDetectAnomaly, "true", Basis::kMeasured);
}

void DebugDetail(const Line& line, const Match& /*match*/) {
  EmitVariable(line, "TORCH_DISTRIBUTED_DEBUG", "DETAIL", Basis::kMeasured);
}

// Any script's `rank 1 of 4`, `rank=1, world_size=4` or `[Rank 1] world size: 4`.
void HomeMadeRank(const Line& line, const Match& match) {
  static const Pattern rank(R"((?i)(?:^|[^_l] ?|global[_ ])rank[ =:]*(\d+))");
  static const Pattern local_rank(R"((?i)local[_ ]rank[ =:]*(\d+))");
  static const Pattern device(R"((?i)(?:cuda:|(?:device|gpu)[ =:]+)(\d+))");
  static const Pattern host(R"((?i)(?:host(?:name)?[=:] ?|\bon host )([\w.-]+))");
  if (ContainsAny(line.text, {"Namespace(", "store based barrier", "--", "NCCL ", "Bootstrap"})) return;
  const auto found = rank.Find(line.text);
  Line located = line.ForRank(found ? found->Int(1) : -1);
  if (located.origin.scope.rank < 0) return line.Emit(Measure::kWorldSize, match.Number(1), Basis::kConfigured);
  Member member{.group_size = match.Int(1)};
  if (const auto local = local_rank.Find(line.text)) member.local_rank = local->Int(1);
  if (const auto index = device.Find(line.text)) member.device = index->Text(1);
  if (const auto name = host.Find(line.text)) located.origin.scope.host = name->Text(1);
  located.Emit(member);
}

struct Row {
  std::string_view format;
  std::string_view trigger;
  std::string_view pattern;  // Empty if the trigger has the groups.
  void (*read)(const Line&, const Match&);
};

using enum Measure;

constexpr Row kRows[] = {
    {"lightning", "GLOBAL_RANK: ", R"(GLOBAL_RANK: (\d+), MEMBER: \d+/(\d+))", RankOfSize},
    {"lightning", "processes registered", R"(registered\. Starting (?:ddp )?with (\d+) processes)", GroupOfSize},
    {"lightning", "distributed_backend=", R"((?:^|[^-])distributed_backend=(\w+))", Backend},
    {"lightning", "GPU available: True", R"(GPU available: True[^,]*, used: True)", Mark<EventKind::kUsesGpu>},
    {"lightning", "GPU available: ", R"(GPU available: [^,]*, used: False)", Mark<EventKind::kUsesCpu>},
    {"lightning", " Trainable params", R"(([\d.]+ ?[KMB]?) +Trainable params)", TrainableParameters},
    {"torchinfo", R"(^Trainable params: ([1-9]\d?\d?)$)", "", TrainableParameters},
    {"maskrcnn-benchmark", "maskrcnn_benchmark INFO: Using ", R"(Using (\d+) GPUs)", MaskRcnnGpuCount},
    {"detectron2", "Rank of current process", R"(process: (\d+)\. World size: (\d+))", Detectron2Rank},
    {"timm", "Training in distributed mode", R"(Process (\d+), total (\d+))", RankOfLiveGroup},
    {"timm", "Training with a single (process)", "", [](const Line& line, const Match&) { line.Emit(kWorldSize, 1); }},
    {"timm", "param count", R"(param count: ?(\d+))", Count<kParameters>},
    {"fairseq", R"(training on (\d+) (?:devices|GPUs))", "", GroupOfSize},
    {"fairseq", R"(initialized host (\S+) as rank (\d+))", "", HostOfRank},
    {"fairseq", R"(\(num\. trained: ([\d,]+))", "", TrainableParameters},
    {"open_clip", R"(Process \(global: (\d+), local \d+\), total (\d+))", "", RankOfLiveGroup},
    {"megatron", R"(using world size: (\d+))", "", Count<kWorldSize>},
    {"deepspeed", "Initializing TorchBackend", R"(with backend (\w+))", Backend},
    {"deepspeed", R"(dist_world_size=(\d+))", "", Count<kWorldSize>},
    {"deepspeed", R"(nnodes=(\d+), num_local_procs)", "", Count<kHosts>},
    {"imagenet-example", R"(Use GPU: \d)", "", Mark<EventKind::kUsesGpu>},
    {"mmengine", R"(GPU number: (\d+))", "", Count<kWorldSize>},
    {"mmengine", "[Dd]istributed training: False", "", Mark<EventKind::kDistributedOff>},
    {"mmengine", "[Dd]istributed training: True", "", Mark<EventKind::kGroupUp>},
    {"accelerate", R"(Distributed environment: (?:DistributedType\.)?NO\b)", "", Mark<EventKind::kDistributedOff>},
    {"accelerate", "Distributed environment: ", R"(Backend: (\w+))", Backend},
    {"accelerate", "Distributed environment: ", "MULTI_CPU", Mark<EventKind::kUsesCpu>},
    {"transformers", R"(Num examples = ([\d,]+))", "", Count<kExamples>},
    {"transformers", R"(Num [Ee]pochs = ([\d,]+))", "", Count<kEpochs>},
    {"transformers", R"(batch size per (?:device|GPU) = ([\d,]+))", "", Count<kRankBatch>},
    {"transformers", "Total train batch size", R"(\) = ([\d,]+))", Count<kGlobalBatch>},
    {"transformers", R"(Gradient Accumulation steps = (\d+))", "", Count<kAccumulation>},
    {"transformers", R"(Total optimization steps = ([\d,]+))", "", Count<kTotalSteps>},
    {"transformers", "max_steps is given", "", Mark<EventKind::kFixedIterations>},
    {"transformers", R"((?:Will use (?:torch_)?dtype=|model under default dtype )torch\.(b?float\d+))", "",
     ParameterType},
    {"peft", R"(\|\| trainable%: \d?\d\.)", "", Mark<EventKind::kModelPartlyFrozen>},
    {"peft", R"(\|\| all params: ([\d,]+))", "", Count<kAllParameters>},
    {"llama-factory", "Fine-tuning method: [LD]oRA", "", Mark<EventKind::kModelPartlyFrozen>},
    {"llama-factory", "Upcasting trainable params to (float32)", "", ParameterType},
    {"ms-swift", R"(Params \(([\d.]+M) Trainable )", "", TrainableParameters},
    {"gloo", R"(Rank (\d+) is connected to (\d+) peer ranks)", "", GlooPeers},
    {"c10d", "Completed store-based barrier", R"(with (\d+) nodes)", GroupOfSize},
    {"c10d", "debug level is set to DETAIL", "", DebugDetail},
    {"torch", "Anomaly Detection has been enabled", "", AnomalyDetection},
    {"trainer",
     R"([Uu]s(?:e|ing) Sync(?:BatchNorm|BN)|[Cc]onver\w+ .*SyncBatchNorm|: SyncBatchNorm\(|use Synchronized BatchNorm)",
     "", SyncBatchNorm},
    {"trainer", R"((?i)[\dkmb] (?:trainable )?param(?:eter)?s)",
     R"((?i)(?:^|[\s(,])(\d[\d,.]* ?(?:[kmb]|million|billion)|\d[\d,]{4,}) (?:trainable )?param(?:eter)?s)",
     HomeMadeParameters},
    {"trainer", R"((?i)param(?:eter)?s\)?(?: \(M\))? ?[:=] *\d)",
     R"((?i)(?:(?:^|[^-])trainable|learnable|total|number of|num|model|n|#)[_ .]*(?:model )?param(?:eter)?s\)? ?[:=] *(\d[\d,.]* ?[kmb]\b|\d[\d,]{3,}))",
     HomeMadeParameters},
    {"trainer", R"((?i)world[_ ]?size['"]?[ =:]+\d)", R"((?i)(?:^|[^_]|global_)world[_ ]?size['"]?[ =:]+(\d+))",
     HomeMadeRank},
    {"trainer", R"((?i)rank[ =:]*\d+ ?(?:/|of) ?\d)", R"((?i)rank[ =:]*\d+ ?(?:/|of) ?(\d+))", HomeMadeRank},
    {"trainer", R"((?i)(?:dataset size|training (?:samples|examples|images)|train(?:ing)? set size)[:=] ?(\d[\d,]*))",
     "", Count<kExamples>},
};

// accelerate prints its state over several lines.
constexpr std::string_view kStateTrigger = "^(?:Num processes|Process index|Local process index|Device): ";

class AnnouncementImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    std::vector<std::string> triggers;
    for (const Row& row : kRows) triggers.emplace_back(row.trigger);
    triggers.emplace_back(kStateTrigger);
    return triggers;
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (triggered.back() == std::ssize(kRows)) return ReadAccelerateState(line);
    std::string_view format = kNotMine;
    for (const int index : triggered) {
      const Row& row = kRows[index];
      if (row.format == "trainer" && format != kNotMine && row.read == HomeMadeRank) continue;
      const std::string_view expression = row.pattern.empty() ? row.trigger : row.pattern;
      for (const Match& match : patterns_.try_emplace(index, expression).first->second.FindAll(line.text)) {
        row.read(line.text.size() > kLongLineBytes ? line.Quoting(match[0]) : line, match);
        // A script's own line may also hold its progress or its settings.
        if (format == kNotMine) format = row.format;
      }
    }
    return format == "trainer" && ContainsAny(line.text, {"Namespace(", "loss", "time"}) ? kNotMine : format;
  }

 private:
  static constexpr size_t kLongLineBytes = 200;

  std::string_view ReadAccelerateState(const Line& line) {
    const std::string_view value = After(line.text, ": ");
    if (line.text.starts_with("Num")) {
      member_ = {.group_size = ParseInt(value).value_or(-1)};
      line.Emit(kWorldSize, ParseNumber(value));
      line.Emit(EventKind::kGroupUp);
    } else if (line.text.starts_with("Process")) {
      rank_ = ParseInt(value).value_or(-1);
    } else if (line.text.starts_with("Local")) {
      member_.local_rank = ParseInt(value).value_or(-1);
    } else if (member_.group_size > 0) {
      line.Emit(value.starts_with("cpu") ? EventKind::kUsesCpu : EventKind::kUsesGpu);
      member_.device = After(value, "cuda:");
      line.ForRank(rank_).Emit(std::exchange(member_, {}));
    } else {
      return kNotMine;
    }
    return "accelerate";
  }

  std::map<int, Pattern> patterns_;
  Member member_;
  int rank_ = -1;
};

}  // namespace

std::unique_ptr<Importer> MakeAnnouncementImporter() { return std::make_unique<AnnouncementImporter>(); }

}  // namespace paceline
