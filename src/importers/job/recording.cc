// The files that `paceline run` writes, one for each process.

#include <cmath>
#include <map>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "importers/job/layout_options.h"
#include "importers/job/option_names.h"
#include "importers/job/record_importer.h"
#include "importers/job/recorded_end.h"
#include "importers/job/recorded_steps.h"
#include "importers/machine/gpu_fields.h"
#include "importers/registry.h"
#include "model/layout_facts.h"
#include "recording/format.h"

namespace paceline {
namespace {

constexpr size_t kMostHeldSteps = 64;  // `--compress auto` has mostly settled by then.

class RecordedProcess {
 public:
  void Add(const Line& line, const Record& record) {
    if (record.type == kRecordingMagic) {
      Begin(line, record);
    } else if (record.type == "note") {
      for (const auto& [key, value] : record.fields) {
        notes_[key] = {value, KeptLine(line)};
        if (key.starts_with("error.")) end_.AddErrorNote(line, After(key, "."), value);
        if (key.starts_with("not_measured.")) recording_.unmeasured[std::string(After(key, "."))] = value;
      }
      for (const Method method : kMethods) {
        if (record.Text("fix.method") == std::to_string(static_cast<int>(method))) steps_.SetMethod(method);
      }
    } else if (record.type == "gradients") {
      recording_.layout = ToLayout(record);
    } else if (record.type == "step") {
      ReadStep(line, ToStep(record));
      end_.AddStep();
    } else if (record.type == "cpu") {
      cpu_seconds_ += record.Number("seconds");
      end_.AddTime(record.Number("seconds"));
      waiting_seconds_ += record.Number("seconds") * record.Number("threads_waiting");
    } else if (record.type == "end") {
      end_.SetEnd(line, record);
    } else if (record.type == "gpu") {
      Scoped(line).Emit(ToGpuState(record));
    }
  }

  void Complete() {
    EmitHeldSteps();
    recording_.fix = ReadFix();
    steps_.MoveInto(recording_);
    for (const auto& [key, note] : notes_) EmitNote(Scoped(*note.line), key, note.value);
    EmitSizes();
    EmitLayout();
    end_.Emit(Scoped(*(last_step_.empty() ? header_ : last_step_)));
    recording_.job = Text("job");
    recording_.master = Text("master");
    recording_.dataset_digest = Text("dataset_digest");
    recording_.on_gpu = Text("device").starts_with("cuda");
    recording_.value_bytes = IsOneOf(Text("option.parameter_type"), {"float16", "bfloat16"}) ? 2 : 4;
    recording_.group_size = ToInt(Number("group_size").value_or(0));
    recording_.ddp_modules = ToInt(Number("ddp_modules").value_or(0));
    recording_.cpus = Number("cpus").value_or(0);
    recording_.first_cpu = Number("first_cpu").value_or(0);
    recording_.threads = Number("threads").value_or(0);
    recording_.workers = Number("workers").value_or(0);
    recording_.threads_waiting = cpu_seconds_ > 0 ? waiting_seconds_ / cpu_seconds_ : 0;
    Scoped(*(last_step_.empty() ? header_ : last_step_)).Emit(recording_);
  }

 private:
  struct Note {
    std::string value;
    KeptLine line;
  };

  void Begin(const Line& line, const Record& record) {
    header_ = KeptLine(line);
    recording_.process = record.Text("process");
    recording_.launch = record.Text("launch");
    scope_ = {std::string(record.Text("host")), ToInt(record.Number("pid"))};
  }

  std::string Text(const std::string& key) const { return notes_.contains(key) ? notes_.at(key).value : ""; }
  std::optional<double> Number(const std::string& key) const { return ParseNumber(Text(key)); }

  Line Scoped(Line line) {
    // Fixed at the first step, so that all of a process's facts have one rank.
    if (scope_.rank < 0) scope_.rank = ToInt(Number(Number("group_size") > 1 ? "rank" : "launched_rank").value_or(0));
    line.origin.scope = scope_;
    return line;
  }

  void ReadStep(const Line& whole_line, const StepRecord& step) {
    const Line line = Scoped(whole_line.Quoting(Before(whole_line.text, "\tbatches=")));
    Progress progress{.series = kRecordedSeries, .counts_whole_run = true, .figures = {.step = step.index + 1}};
    PhaseSeconds& seconds = progress.figures.seconds;
    seconds[Phase::kStep] = step.wall / step.count;
    seconds[Phase::kData] = step.data / step.count;
    seconds[Phase::kForward] = step.forward / step.count;
    seconds[Phase::kBackward] = step.backward / step.count;
    seconds[Phase::kCommunication] = (step.exposed + step.collectives) / step.count;
    seconds[Phase::kOptimizer] = step.optimizer / step.count;
    if (recording_.unmeasured.contains(kDataTime)) {
      seconds[Phase::kData].reset();
      seconds[Phase::kForward].reset();  // It may hold the wait for data.
    }
    if (recording_.unmeasured.contains(kCommunicationTime)) seconds[Phase::kCommunication].reset();
    last_step_ = KeptLine(line);
    steps_.Add(step);
    if (step.index == 0) return;  // The first step begins at no particular moment.
    held_.emplace_back(last_step_, progress);
    if (!notes_.contains("fix.method") || step.index >= kMostHeldSteps) EmitHeldSteps();
  }

  // Steps before the exchange settled are warm-up, however many they are.
  void EmitHeldSteps() {
    for (const auto& [line, progress] : held_) {
      if (progress.figures.step > steps_.FirstIndex()) Scoped(*line).Emit(progress);
    }
    held_.clear();
  }

  std::optional<AppliedFix> ReadFix() const {
    if (!notes_.contains("fix.asked")) return std::nullopt;
    AppliedFix fix{.asked = Text("fix.asked"), .reason = Text("fix.reason")};
    if (Number("fix.error_share") > 0) fix.error_share = Number("fix.error_share");
    for (const auto& [key, note] : notes_) {
      if (key.starts_with("fix.change.")) fix.changes.push_back(note.value);
    }
    return fix;
  }

  void EmitNote(const Line& line, std::string_view key, const std::string& value) const {
    static const std::map<std::string_view, Measure> measures = {
        {"parameters", Measure::kParameters}, {"threads", Measure::kThreads},      {"workers", Measure::kWorkers},
        {"examples", Measure::kExamples},     {"batch_size", Measure::kRankBatch}, {"hosts", Measure::kHosts}};
    const std::string_view name = After(key, ".");
    if (const auto measure = measures.find(key); measure != measures.end())
      line.Emit(measure->second, ParseNumber(value));
    if (key.starts_with("version.")) line.Emit(Setting{SettingKind::kVersion, std::string(name), value});
    if (key.starts_with("variable.")) line.Emit(Setting{SettingKind::kVariable, std::string(name), value});
    // The module's own attribute keeps the script's size, which torch.compile cuts its graphs by.
    if (key == "option.bucket_cap_mb" && notes_.contains("fix.bucket_cap_mb"))
      EmitAnyOption(line, name, Text("fix.bucket_cap_mb"), Basis::kMeasured);
    else if (key.starts_with("option."))
      EmitAnyOption(line, name, IsOneOf(value, {"True", "False"}) ? Lower(value) : value, Basis::kMeasured);
    if (IsOneOf(key, {"script", "interface"})) EmitAnyOption(line, key, value, Basis::kMeasured);
    if (key == "fix.asked") line.Emit(Setting{SettingKind::kOption, "paceline", value});
    if (key == "restarts")
      line.Emit(Event{.kind = EventKind::kLaterAttempt,
                      .subject = recording_.launch,
                      .number = ToInt(ParseNumber(value).value_or(0) + 1)});
    if (key == "gpu") line.Emit(Setting{SettingKind::kHardware, std::string(kGpuModel), value});
    if (key == "cpus") line.Emit(Setting{SettingKind::kHardware, "usable CPUs", value});
    if (key == "device") line.Emit(value.starts_with("cuda") ? EventKind::kUsesGpu : EventKind::kUsesCpu);
    if (key == "launched_size") line.Emit(Measure::kWorldSize, ParseNumber(value), Basis::kConfigured);
    if (key == "interface_mbit") {
      line.Emit(Interface{.role = InterfaceRole::kListed,
                          .name = Text("interface"),
                          .bits_per_second = ParseNumber(value).value_or(0) * 1e6});
    }
    if (key == "backend") {
      // A group may have one for each kind of device: `cpu:gloo,cuda:nccl`, or `undefined` for that default.
      const bool is_nccl = Text("device").starts_with("cuda") && (Contains(value, "nccl") || value == "undefined");
      EmitOption(line, kBackend,
                 is_nccl || value == "nccl" ? "nccl"
                 : value == "mpi"           ? "mpi"
                                            : "gloo",
                 Basis::kMeasured);
    }
  }

  void EmitLayout() {
    static const std::map<std::string_view, Measure> measures = {
        {"replicate", Measure::kReplicateSize}, {"shard", Measure::kShardSize},     {"tensor", Measure::kTensorSize},
        {"pipeline", Measure::kPipelineSize},   {"context", Measure::kContextSize}, {"expert", Measure::kExpertSize},
        {"zero_stage", Measure::kZeroStage}};
    const auto layout = notes_.find("layout");
    if (const auto note = notes_.find("sharding"); note != notes_.end()) {
      const Line line = Scoped(*note->second.line);
      const bool has_sizes = layout != notes_.end();
      if (note->second.value == kFsdp)
        EmitParallelism(line, has_sizes ? kFsdp : kFsdpOrTensorParallelism, Basis::kMeasured);
      if (note->second.value == kDeepSpeed)
        EmitParallelism(line, has_sizes ? kDeepSpeed : kUnrecordedDeepSpeed, Basis::kMeasured);
    }
    if (layout == notes_.end()) return;
    for (const std::string_view part : Split(layout->second.value, ",")) {
      if (const auto measure = measures.find(Before(part, ":")); measure != measures.end())
        Scoped(*layout->second.line).Emit(measure->second, NumberAfter(part, ":"));
    }
  }

  void EmitSizes() {
    const auto line_of = [&](const std::string& key) {
      return Scoped(*(notes_.contains(key) ? notes_.at(key).line : header_));
    };
    const double group_size = Number("group_size").value_or(1);
    line_of("group_size")
        .Emit(Member{.group_size = Number("launched_size") > 1 && group_size == 1 ? -1 : ToInt(group_size)});
    if (group_size > 1) line_of("group_size").Emit(EventKind::kGroupUp);

    // Of several optimizers, each may take its own batch; only batches beyond the updates are accumulated.
    const StepRecord& total = recording_.total;
    if (total.count == 0 || total.batches == 0) return;
    const double batches = std::round(total.batches / total.count);
    if (total.updates > 0)
      Scoped(*last_step_).Emit(Measure::kAccumulation, std::max(1.0, std::round(total.batches / total.updates)));
    if (const auto size = Number("batch_size"))
      line_of("batch_size").Emit(Measure::kGlobalBatch, *size * batches * group_size);
    if (const auto count = Number("batches_per_epoch"); count && batches > 0)
      line_of("batches_per_epoch").Emit(Measure::kStepsPerEpoch, *count / batches);
  }

  KeptLine header_;
  KeptLine last_step_;
  Scope scope_;
  std::map<std::string, Note> notes_;
  Recording recording_;
  RecordedSteps steps_;
  RecordedEnd end_;
  std::vector<std::pair<KeptLine, Progress>> held_;
  double cpu_seconds_ = 0;
  double waiting_seconds_ = 0;
};

class RecordingImporter : public RecordImporter {
 public:
  RecordingImporter() : RecordImporter(kRecordingMagic, kRecordingVersion, "recording") {}

 private:
  void Add(const Line& line, const Record& record) override { process_.Add(line, record); }
  void Complete(const Line& /*header*/) override { std::exchange(process_, {}).Complete(); }

  RecordedProcess process_;
};

}  // namespace

std::unique_ptr<Importer> MakeRecordingImporter() { return std::make_unique<RecordingImporter>(); }

}  // namespace paceline
