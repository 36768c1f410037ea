#include "report/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/signal_names.h"
#include "base/text.h"
#include "base/units.h"
#include "report/tuning.h"
#include "report/words.h"

namespace paceline {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

Json Text(std::string_view text) { return ToUtf8(text); }
Json TextOrNull(std::string_view text) { return text.empty() ? Json() : Text(text); }
Json TextOrNull(const std::optional<std::string>& text) { return text ? Text(*text) : Json(); }

Json Number(std::optional<double> value) {
  constexpr double kLargestExactInteger = 1e15;
  if (!value || !std::isfinite(*value)) return {};
  return *value == std::round(*value) && std::abs(*value) < kLargestExactInteger ? Json(static_cast<int64_t>(*value))
                                                                                 : Json(*value);
}

template <typename Items, typename Convert>
Json Array(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

// Each line after the first is a command, so no part may bring a line break of its own.
std::string Flatten(const Advice& advice) {
  std::string lines = Printable(advice.text);
  for (const std::string& command : advice.commands) lines += "\n" + Printable(command);
  return lines;
}

Json FromSource(const Source& source) {
  return {
      {"file", Text(source.file)}, {"line", source.line > 0 ? Json(source.line) : Json()}, {"text", Text(source.text)}};
}

Json FromFinding(const Finding& finding) {
  return {{"id", finding.id},
          {"confidence", NameOf(finding.confidence)},
          {"kind", NameOf(finding.kind)},
          {"ranks", finding.ranks},
          {"summary", Text(finding.summary)},
          {"evidence", Array(finding.evidence, FromSource)},
          {"lost_share", Number(finding.lost_share)},
          {"fix", TextOrNull(std::string_view(Flatten(finding.fix)))},
          {"runs", finding.runs}};
}

void AddPhases(const PhaseSeconds& seconds, Json& object) {
  object["step_seconds"] = Number(seconds[Phase::kStep]);
  object["data_seconds"] = Number(seconds[Phase::kData]);
  object["forward_seconds"] = Number(seconds[Phase::kForward]);
  object["backward_seconds"] = Number(seconds[Phase::kBackward]);
  object["communication_seconds"] = Number(seconds[Phase::kCommunication]);
  object["optimizer_seconds"] = Number(seconds[Phase::kOptimizer]);
}

Json FromStep(const StepTimes& step) {
  Json parts = Json::object();
  for (size_t part = 0; part < kPartCount; ++part) parts[NameOf(static_cast<Part>(part))] = Number(step.parts[part]);
  return {{"seconds", Number(step.duration)},
          {"parts", parts},
          {"hidden_communication_seconds", Number(step.hidden_communication)},
          {"loader_seconds", Number(step.in_loader)},
          {"sync_seconds", Number(step.in_syncs)}};
}

Json FromTrace(const Trace& trace, std::optional<double> waiting_seconds) {
  const auto from_step = [](const StepTimes& step) {
    Json object = {{"number", step.number}};
    object.update(FromStep(step));
    return object;
  };
  return {{"file", Text(trace.file)},
          {"has_steps", trace.has_steps},
          {"mean", FromStep(trace.mean)},
          {"waiting_seconds", Number(waiting_seconds)},
          {"steps", Array(trace.steps, from_step)}};
}

Json FromGpu(const GpuTotals& gpu) {
  return {{"compute_seconds", Number(gpu.compute_seconds)},
          {"communication_seconds", Number(gpu.communication_seconds)},
          {"overlap_seconds", Number(gpu.overlap_seconds)},
          {"copies", gpu.copies}};
}

Json FromMatch(const MatchedRanks& matched) {
  return {{"calls", Number(matched.calls)},
          {"bytes", matched.bytes > 0 ? Number(matched.bytes) : Json()},
          {"transfer_seconds", Number(matched.transfer)},
          {"exposed_transfer_seconds", Number(matched.exposed_transfer)},
          {"bits_per_second", Number(matched.bits_per_second)}};
}

Json FromGroup(const GroupTraffic& group) {
  return {{"purpose", NameOf(group.purpose)},
          {"operation", Text(group.operation)},
          {"ranks", group.group.count},
          {"calls", Number(group.calls)},
          {"bytes", Number(group.bytes)},
          {"link_bytes", Number(group.link_bytes)},
          {"exposed_seconds", Number(group.exposed_seconds)}};
}

Json FromChange(const WorkChange& change) {
  return {{"kind", NameOf(change.kind)},
          {"name", Text(change.name)},
          {"line", TextOrNull(change.line)},
          {"status", change.IsNew()    ? "new"
                     : change.IsGone() ? "gone"
                     : change.is_noise ? "noise"
                                       : "changed"},
          {"change_seconds", Number(change.Growth())},
          {"baseline_seconds", Number(change.seconds[0])},
          {"other_seconds", Number(change.seconds[1])},
          {"baseline_calls", Number(change.calls[0])},
          {"other_calls", Number(change.calls[1])}};
}

Json FromChanges(const TraceChanges& changes) {
  return {{"within_noise", changes.is_noise ? Json(*changes.is_noise) : Json()},
          {"baseline_step", FromStep(changes.steps[0])},
          {"other_step", FromStep(changes.steps[1])},
          {"work", Array(changes.work, FromChange)}};
}

Json FromRank(const RankSummary& rank) {
  Json object = {{"rank", rank.rank}, {"host", TextOrNull(std::string_view(rank.host))}};
  AddPhases(rank.seconds, object);
  object["collectives"] = rank.collective_calls ? Json{{"calls", Number(rank.collective_calls)},
                                                       {"bytes", Number(rank.collective_bytes)},
                                                       {"seconds", Number(rank.collective_seconds)}}
                                                : Json();
  object["peak_host_bytes"] = Number(rank.peak_host_bytes);
  object["peak_device_bytes"] = Number(rank.peak_device_bytes);
  object["gpu"] = rank.trace && rank.trace->gpu ? FromGpu(*rank.trace->gpu) : Json();
  object["trace"] = rank.trace ? FromTrace(*rank.trace, rank.waiting_seconds) : Json();
  return object;
}

Json FromUse(const MethodUse& use) {
  return {{"bits", IsLossy(use.method) ? Json(BitsOf(use.method)) : Json()},
          {"summed_inside_hosts", use.method != Method::kStock},
          {"steps", Number(use.steps)},
          {"step_seconds", Number(use.step_seconds)}};
}

Json FromFix(const AppliedFix& fix) {
  return {{"asked", Text(fix.asked)},
          {"changes", Array(fix.changes, Text)},
          {"bits", IsLossy(fix.method) ? Json(BitsOf(fix.method)) : Json()},
          {"summed_inside_hosts", fix.method != Method::kStock},
          {"reason", TextOrNull(std::string_view(fix.reason))},
          {"since_step", Number(fix.since_step)},
          {"before_seconds", Number(fix.before_seconds)},
          {"after_seconds", Number(fix.after_seconds)},
          {"error_share", Number(fix.error_share)},
          {"methods", Array(fix.uses, FromUse)},
          {"trial_steps", Number(fix.trial_steps)},
          {"speedup", Number(fix.speedup)},
          {"expected_loss_share", Number(fix.expected_loss_share)}};
}

Json FromLayout(const ParallelLayout& layout) {
  return {{"replicate", layout.replicate}, {"shard", layout.shard},     {"tensor", layout.tensor},
          {"pipeline", layout.pipeline},   {"context", layout.context}, {"expert", layout.expert}};
}

Json FromFailure(const Failure& failure) {
  constexpr std::array kKinds = {"exception",  "crash",       "exit",         "signal",       "cancellation",
                                 "time-limit", "host-memory", "preemption",   "node-failure", "known-error",
                                 "hang",       "heartbeat",   "communication"};
  const auto text = [](std::string_view value) { return TextOrNull(value); };
  return {{"kind", kKinds.at(static_cast<size_t>(failure.kind))},
          {"error", text(failure.type)},
          {"message", text(failure.message)},
          {"frame", text(failure.frame)},
          {"ranks", failure.ranks},
          {"signal", text(failure.signal > 0 ? SignalName(failure.signal) : "")},
          {"exit_status", Number(failure.exit_status)}};
}

Json FromReading(const Reading& reading) {
  return {{"gauge", NameOf(reading.gauge)}, {"seconds", Number(reading.seconds)}};
}

Json FromEstimate(const Estimate& estimate, StepUnit unit) {
  Json readings = Array(estimate.others, FromReading);
  readings.insert(readings.begin(), FromReading(estimate.taken));
  Json dispute;
  if (estimate.disputed_by) dispute = {FromSource(estimate.taken.source), FromSource(estimate.disputed_by->source)};
  return {{"unit", TextOrNull(std::string_view(std::array{"", "update", "micro-batch"}[static_cast<size_t>(unit)]))},
          {"readings", readings},
          {"dispute", dispute}};
}

Json FromTime(const TimeSpent& time) {
  return {
      {"startup_seconds", Number(time.startup_seconds)},       {"training_seconds", Number(time.training_seconds)},
      {"evaluation_seconds", Number(time.evaluation_seconds)}, {"checkpoint_seconds", Number(time.checkpoint_seconds)},
      {"stall_seconds", Number(time.stall_seconds)},           {"shutdown_seconds", Number(time.shutdown_seconds)}};
}

Json FromGate(const Gate& gate) {
  return {{"status", NameOf(gate.result)},
          {"summary", Text(gate.summary)},
          {"threshold", Number(gate.threshold)},
          {"slowdown", Number(gate.slowdown)},
          {"low", Number(gate.low)},
          {"high", Number(gate.high)},
          {"steps_needed", Number(gate.steps_needed)}};
}

Json FromSettings(const TunedSettings& settings) {
  Json object = Json::object();
  for (const auto& [name, value] : settings) {
    const std::optional<int> count = ParseInt(value);
    object[name] = count ? Json(*count) : IsOneOf(value, {"true", "false"}) ? Json(value == "true") : Text(value);
  }
  return object;
}

Json FromRemedy(const Remedy& remedy) {
  return {
      {"settings", FromSettings(remedy.change)}, {"lossy", remedy.ChangesNumerics()}, {"gain", Number(remedy.gain)}};
}

Json FromTuning(const Tuning& tuning) {
  const auto from_trial = [](const TuningTrial& trial) -> Json {
    return {{"settings", FromSettings(trial.settings)},
            {"step_seconds", Number(trial.step_seconds)},
            {"kept", trial.is_kept},
            {"result", NameOf(trial.result)},
            {"remark", TextOrNull(std::string_view(trial.remark))}};
  };
  const auto from_edit = [](const Remedy& edit) -> Json {
    return {{"fix", Text(Flatten(edit.advice))}, {"gain", Number(edit.gain)}};
  };
  return {{"settings", FromSettings(tuning.settings)},  {"speedup", Number(tuning.speedup)},
          {"confirmed", tuning.is_confirmed},           {"summary", Text(tuning.summary)},
          {"trials", Array(tuning.trials, from_trial)}, {"notes", Array(tuning.notes, Text)},
          {"edits", Array(tuning.edits, from_edit)}};
}

Json FromRun(const RunSummary& run) {
  Json object = {{"name", Text(run.name)},
                 {"files", Array(run.files, Text)},
                 {"world_size", Number(run.world_size)},
                 {"hosts", Number(run.hosts)},
                 {"outcome", NameOf(run.outcome.ending)},
                 {"failure", run.outcome.first_failure ? FromFailure(*run.outcome.first_failure) : Json()},
                 {"attempt", Number(run.outcome.attempt)},
                 {"layout", run.parallelism.layout ? FromLayout(*run.parallelism.layout) : Json()}};
  AddPhases(run.seconds, object);
  object["step"] = run.step_estimate ? FromEstimate(*run.step_estimate, run.step_unit) : Json();
  object["steps_per_epoch"] = Number(run.steps_per_epoch);
  object["epoch_seconds"] = Number(run.epoch_seconds);
  object["samples_per_second"] = Number(run.samples_per_second);
  object["tokens_per_second"] = Number(run.tokens_per_second);
  object["flops_per_second"] = Number(run.flops_per_second);
  object["time"] = run.time ? FromTime(*run.time) : Json();
  object["warm_up_steps"] = run.time ? Number(run.time->warm_up_steps) : Json();
  object["collectives"] = run.matched ? FromMatch(*run.matched) : Json();
  object["link_bytes"] = Number(run.link_bytes);
  object["groups"] = Array(run.groups, FromGroup);
  object["fix"] = run.fix ? FromFix(*run.fix) : Json();
  object["remedies"] = Array(run.remedies, FromRemedy);
  object["ranks"] = Array(run.ranks, FromRank);
  return object;
}

Json FromDifference(const Difference& difference) {
  return {{"key", Text(difference.key)},
          {"baseline", TextOrNull(difference.baseline)},
          {"other", TextOrNull(difference.other)},
          {"bears_on_speed", difference.bears_on_speed}};
}

Json FromLink(const Link& link) {
  return {{"from", TextOrNull(std::string_view(link.from))},
          {"to", TextOrNull(std::string_view(link.to))},
          {"bits_per_second", Number(link.bits_per_second)},
          {"latency_seconds", Number(link.latency_seconds)}};
}

Json FromHost(const HostSummary& host) {
  Json versions = Json::object();
  for (const auto& [name, version] : host.versions) versions[Printable(name)] = Text(version);
  return {{"name", Text(host.name)},
          {"node_rank", host.index},
          {"address", TextOrNull(std::string_view(host.address))},
          {"nccl_interfaces", Array(host.nccl_interfaces, Text)},
          {"gloo_interfaces", Array(host.gloo_interfaces, Text)},
          {"cpus", host.cpus > 0 ? Number(host.cpus) : Json()},
          {"shm_bytes", Number(host.shm_bytes)},
          {"gpus", Array(host.gpus, Text)},
          {"farthest_gpu_path", TextOrNull(std::string_view(host.farthest_gpu_path))},
          {"versions", versions},
          {"exports", Array(host.exports, Text)}};
}

Json FromPlace(const RankPlace& place) {
  return {{"rank", place.rank},
          {"host", TextOrNull(std::string_view(place.host))},
          {"pid", place.pid > 0 ? Json(place.pid) : Json()},
          {"state", place.state},
          {"collective", TextOrNull(std::string_view(place.collective))},
          {"summary", Text(place.account)},
          {"stack", Array(place.stack, Text)}};
}

Json FromHang(const Report& report) {
  if (report.places.empty() && !report.stalled_seconds) return {};
  return {{"stalled_seconds", Number(report.stalled_seconds)}, {"ranks", Array(report.places, FromPlace)}};
}

Json FromPrediction(const Prediction& prediction) {
  return {{"hosts", prediction.hosts},
          {"gpus_per_host", prediction.ranks_per_host},
          {"bits_per_second", Number(prediction.bits_per_second)},
          {"backend", prediction.backend},
          {"fix", prediction.fixes},
          {"compress", TextOrNull(std::string_view(NameOf(prediction.compression)))},
          {"bits", IsLossy(prediction.method) ? Json(BitsOf(prediction.method)) : Json()},
          {"step_seconds", Number(prediction.step_seconds)},
          {"speedup", Number(prediction.speedup)},
          {"efficiency", Number(prediction.efficiency)},
          {"shortest_seconds", Number(prediction.shortest_seconds)},
          {"longest_seconds", Number(prediction.longest_seconds)}};
}

Json FromForecast(const Forecast& forecast) {
  return {{"withheld", TextOrNull(forecast.withheld)},
          {"replay_error", Number(forecast.replay_error)},
          {"gradient_bytes", Number(forecast.gradient_bytes)},
          {"break_even_bits_per_second", Number(forecast.break_even_bits_per_second)}};
}

Json FromInput(const InputSummary& input) {
  return {{"path", Text(input.path)},
          {"formats", input.formats},
          {"skipped", TextOrNull(input.skipped)},
          {"warning", TextOrNull(input.warning)},
          {"files", input.files}};
}

// The last pass over every text. A reader may print any of them, so only a file's name and its quoted line, which must
// match the input, keep their control characters.
void Clean(Json& json, std::string_view key, const Filter& filter) {
  if (json.is_array()) {
    for (Json& item : json) Clean(item, key, filter);
  } else if (json.is_object()) {
    for (const auto& item : json.items()) Clean(item.value(), item.key(), filter);
  } else if (json.is_string()) {
    const auto& text = json.get_ref<const std::string&>();
    const bool is_of_contract = IsOneOf(key, {"verdict", "id", "confidence", "kind", "state", "status", "formats",
                                              "backend", "grown_phase", "outcome", "result"});
    const auto filtered = [&](std::string_view part) {
      return is_of_contract ? std::string(part) : Filtered(part, filter);
    };
    if (IsOneOf(key, {"fix", "next_steps"})) {
      std::vector<std::string> lines;
      for (const std::string_view line : Split(text, "\n")) lines.push_back(filtered(line));
      json = ToUtf8(Join(lines, "\n"));
    } else {
      json = IsOneOf(key, {"file", "files", "path", "text"}) ? ToUtf8(filtered(text)) : Printable(filtered(text));
    }
  }
}

// Escaping all but ASCII keeps C1 controls off a terminal, too.
std::string Dump(const Json& json) { return json.dump(2, ' ', true) + "\n"; }

}  // namespace

std::string RenderJson(const Report& report, const Filter& filter) {
  const auto from_comparison = [&](const Comparison& comparison) -> Json {
    return {{"baseline", Text(report.runs[comparison.baseline].name)},
            {"other", Text(report.runs[comparison.other].name)},
            {"speedup", Number(comparison.speedup)},
            {"efficiency", Number(comparison.efficiency)},
            {"method", TextOrNull(std::string_view(comparison.method))},
            {"grown_phase", TextOrNull(comparison.grown_phase)},
            {"differences", Array(comparison.differences, FromDifference)},
            {"changes", comparison.changes ? FromChanges(*comparison.changes) : Json()}};
  };
  Json json = {{"schema", kSchema},
               {"verdict", NameOf(report.verdict)},
               {"summary", Text(report.headline)},
               {"findings", Array(report.findings, FromFinding)},
               {"runs", Array(report.runs, FromRun)},
               {"comparisons", Array(report.comparisons, from_comparison)},
               {"gate", report.gate ? FromGate(*report.gate) : Json()},
               {"links", Array(report.links, FromLink)},
               {"hosts", Array(report.hosts, FromHost)},
               {"standstill", FromHang(report)},
               {"predictions", report.forecast ? Array(report.forecast->predictions, FromPrediction) : Json::array()},
               {"forecast", report.forecast ? FromForecast(*report.forecast) : Json()},
               {"tuning", report.tuning ? FromTuning(*report.tuning) : Json()},
               {"next_steps", Array(report.next_steps,
                                    [](const NextStep& step) {
                                      return Text(Printable(step.question) + " " + Flatten(step.advice));
                                    })},
               {"decisions", Array(report.decisions, Text)},
               {"inputs", Array(report.inputs, FromInput)}};
  Clean(json, "", filter);
  return Dump(json);
}

std::string RenderJson(const TunedSettings& settings) { return Dump(FromSettings(settings)); }

std::string RenderJson(std::span<const Explanation> explanations) {
  const auto convert = [](const Explanation& text) -> Json {
    return {{"id", text.id},   {"kind", NameOf(text.kind)}, {"title", text.title},      {"detects", text.detects},
            {"why", text.why}, {"fix", text.fix},           {"not_when", text.not_when}};
  };
  return Dump({{"schema", kSchema}, {"explanations", Array(explanations, convert)}});
}

}  // namespace paceline
