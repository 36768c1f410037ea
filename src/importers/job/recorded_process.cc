#include "importers/job/recorded_process.h"

#include <cmath>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/layout_options.h"
#include "importers/job/option_names.h"
#include "importers/machine/gpu_fields.h"
#include "model/layout_facts.h"

namespace paceline {
namespace {

constexpr double kStepsToSettleFix = 64;  // `--compress auto` has mostly ended its trials by then.
constexpr size_t kMostGpuStates = 256;
constexpr size_t kLongestFrameBytes = 300;

Source SourceOf(const Line& line) { return line.sink->SourceOf(line.origin.line, line.origin.text); }

std::optional<Method> MethodNamed(std::string_view id) {
  for (const MethodSpec& spec : kMethods) {
    if (id == std::to_string(static_cast<int>(spec.id))) return spec.id;
  }
  return std::nullopt;
}

// `all_gather fsdp 0:1:4`
CollectiveUse ParseUse(std::string_view text) {
  constexpr int kMostRanks = 1 << 15;  // So that no product of two overflows.
  static const Pattern parts(R"(^([a-z_]{1,20}) ([a-z]{1,20}) (?:(\d{1,5}):([1-9]\d{0,4}):(\d{1,5}))?(?: (\d))?$)");
  const std::optional<Match> match = parts.Find(text);
  if (!match) return {};
  const auto number = [&](int group) { return std::min(ParseInt((*match)[group]).value_or(0), kMostRanks); };
  return {match->Text(1), match->Text(2), {number(3), number(4), number(5)}, number(6)};
}

}  // namespace

void RecordedProcess::Add(const Line& line, const Record& record) {
  if (record.type == "step") {
    ReadStep(line, ToStep(record));
  } else if (record.type == "status") {
    course_.AddStatus(ToStatus(record));
    last_status_ = KeptLine(line);
  } else if (record.type == kRecordingMagic) {
    Begin(line, record);
  } else if (record.type == "note") {
    ReadNotes(line, record);
  } else if (record.type == "gradients") {
    recording_.layout = ToLayout(record);
  } else if (record.type == "sample") {
    StackSample sample = ToSample(record);
    for (std::string* frame : {&sample.at, &sample.inside}) *frame = ToUtf8(*frame, kLongestFrameBytes);
    sample.source = SourceOf(line.Quoting(Before(line.text, "\tbackwards=")));
    course_.AddSample(std::move(sample), record.Number("late") > 0);
  } else if (record.type == "tail") {
    recording_.tail = ToStep(record);
  } else if (record.type == "cpu") {
    ReadLoad(record);
  } else if (record.type == "end") {
    end_.SetEnd(line, record);
  } else if (record.type == "gpu") {
    if (gpu_states_.size() == kMostGpuStates) gpu_states_.pop_front();
    gpu_states_.emplace_back(KeptLine(line), ToGpuState(record));
  }
}

void RecordedProcess::Complete() {
  EmitSteps();
  for (const auto& [line, state] : gpu_states_) Scoped(*line).Emit(state);
  recording_.fix = ReadFix();
  steps_.MoveInto(recording_);
  course_.MoveInto(recording_);
  if (!last_status_.empty()) recording_.status_source = SourceOf(*last_status_);
  for (const auto& [key, note] : notes_) EmitNote(Scoped(*note.line), key, note.value);
  EmitSizes();
  EmitLayout();
  const Line last = Scoped(*(last_step_.empty() ? header_ : last_step_));
  end_.Emit(last);
  for (size_t use = 1; use <= recording_.total.uses.size(); ++use)
    recording_.uses.push_back(ParseUse(Text("use." + std::to_string(use))));
  recording_.job = Text("job");
  recording_.master = Text("master");
  recording_.dataset_digest = Text("dataset_digest");
  recording_.on_gpu = Text("device").starts_with("cuda");
  recording_.value_bytes = IsOneOf(Text("option.parameter_type"), {"float16", "bfloat16"}) ? 2 : 4;
  recording_.own_parameters = Number("own_parameters").value_or(0);
  recording_.group_size = ToInt(Number("group_size").value_or(0));
  recording_.ddp_modules = ToInt(Number("ddp_modules").value_or(0));
  recording_.cpus = Number("cpus").value_or(0);
  recording_.first_cpu = Number("first_cpu").value_or(0);
  recording_.threads = Number("threads").value_or(0);
  recording_.workers = Number("workers").value_or(0);
  recording_.threads_waiting = cpu_seconds_ > 0 ? waiting_seconds_ / cpu_seconds_ : 0;
  if (idle_cpu_seconds_ && cpu_seconds_ > 0) recording_.idle_cpus = *idle_cpu_seconds_ / cpu_seconds_;
  recording_.startup_seconds = Number("startup_seconds");
  recording_.step_limit = Number("step_limit").value_or(0);
  recording_.flops_per_token = Number("flops_per_token").value_or(0);
  last.Emit(recording_);
}

void RecordedProcess::Begin(const Line& line, const Record& record) {
  header_ = KeptLine(line);
  recording_.process = record.Text("process");
  recording_.launch = record.Text("launch");
  scope_ = {std::string(record.Text("host")), ToInt(record.Number("pid"))};
}

std::string RecordedProcess::Text(const std::string& key) const {
  return notes_.contains(key) ? notes_.at(key).value : "";
}
std::optional<double> RecordedProcess::Number(const std::string& key) const { return ParseNumber(Text(key)); }

Line RecordedProcess::Scoped(Line line) {
  // Fixed at the first step, so that all of a process's facts have one rank.
  if (scope_.rank < 0) scope_.rank = ToInt(Number(Number("group_size") > 1 ? "rank" : "launched_rank").value_or(0));
  line.origin.scope = scope_;
  return line;
}

void RecordedProcess::ReadNotes(const Line& line, const Record& record) {
  for (const auto& [key, value] : record.fields) {
    notes_[key] = {value, KeptLine(line)};
    if (key.starts_with("error.")) end_.AddErrorNote(line, After(key, "."), value);
    if (key.starts_with("not_measured.")) recording_.unmeasured[std::string(After(key, "."))] = value;
    if (key == "fix.asked") course_.set_warm_up_steps(kStepsToSettleFix);
    if (key == "fix.trial") steps_.SetTrial(MethodNamed(value));
    if (key == "fix.method" && MethodNamed(value)) steps_.SetMethod(*MethodNamed(value));
  }
}

void RecordedProcess::ReadLoad(const Record& record) {
  const double seconds = record.Number("seconds");
  cpu_seconds_ += seconds;
  end_.AddTime(seconds);
  waiting_seconds_ += seconds * record.Number("threads_waiting");
  if (const std::optional<double> idle = record.Find("idle_cpus"))
    idle_cpu_seconds_ = idle_cpu_seconds_.value_or(0) + seconds * *idle;
}

void RecordedProcess::ReadStep(const Line& whole_line, const StepRecord& step) {
  const Line line = Scoped(whole_line.Quoting(Before(whole_line.text, "\tbatches=")));
  last_step_ = KeptLine(line);
  steps_.Add(step);
  end_.AddStep();
  course_.AddStep(step, step.count == 1 ? std::optional(SourceOf(line)) : std::nullopt);
  if (step.index == 0) return;  // The first step begins at no particular moment.
  if (first_step_.empty()) first_step_ = last_step_;
  all_steps_.Add(step);
}

// Steps before the exchange settled are warm-up, however many they are.
void RecordedProcess::EmitSteps() {
  for (const StepRecord& step : all_steps_.bins()) {
    if (step.index < steps_.FirstIndex()) continue;
    Progress progress{.series = kRecordedSeries, .counts_whole_run = true, .figures = {.step = step.index + 1}};
    PhaseSeconds& seconds = progress.figures.seconds = PhasesOf(step);
    if (recording_.unmeasured.contains(kDataTime)) {
      seconds[Phase::kData].reset();
      seconds[Phase::kForward].reset();  // It may hold the wait for data.
    }
    if (recording_.unmeasured.contains(kCommunicationTime)) seconds[Phase::kCommunication].reset();
    Scoped(*(&step == &all_steps_.bins().back() ? last_step_ : first_step_)).Emit(progress);
  }
}

std::optional<AppliedFix> RecordedProcess::ReadFix() const {
  if (!notes_.contains("fix.asked")) return std::nullopt;
  AppliedFix fix{.asked = Text("fix.asked"), .reason = Text("fix.reason")};
  if (Number("fix.error_share") > 0) fix.error_share = Number("fix.error_share");
  for (const auto& [key, note] : notes_) {
    if (key.starts_with("fix.change.")) fix.changes.push_back(note.value);
  }
  return fix;
}

void RecordedProcess::EmitNote(const Line& line, std::string_view key, const std::string& value) const {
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
    EmitOption(line, kBackend, is_nccl || value == "nccl" ? "nccl" : value == "mpi" ? "mpi" : "gloo", Basis::kMeasured);
  }
}

void RecordedProcess::EmitLayout() {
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

void RecordedProcess::EmitSizes() {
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

}  // namespace paceline
