// Tells the redactor which texts of a report came from the input, and what is known to be public.

#include "cli/redaction.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <set>

#include "analysis/host_names.h"
#include "analysis/over_time/rank_histories.h"
#include "base/pattern.h"
#include "base/text.h"
#include "checks/registry.h"
#include "cli/setting_lines.h"
#include "host/host_facts.h"
#include "ingest/known_settings.h"
#include "model/layout_facts.h"
#include "model/probe.h"
#include "report/json.h"
#include "report/redaction/redactor.h"

namespace paceline {
namespace {

// The words of the manual, and of the messages that the importers know.
Vocabulary PublicWords() {
  Vocabulary words(WordsOfImporters());
  for (const std::string_view ours : {kFsdpOrTensorParallelism, kUnrecordedDeepSpeed, kOtherSplit}) words.Add(ours);
  for (const Check& check : AllChecks()) {
    const Explanation& text = check.explanation;
    for (const std::string_view part : {text.id, text.title, text.detects, text.why, text.fix, text.not_when})
      words.Add(part);
  }
  return words;
}

std::vector<const Facts*> FactsIn(const Study& study) {
  std::vector<const Facts*> all = {&study.machine};
  for (const RunAnalysis& run : study.runs) all.push_back(&run.facts);
  return all;
}

// Findings turn on the names of the machines' own interfaces and devices.
void AddDeviceNames(const Facts& facts, Vocabulary& words) {
  for (const Fact<Interface>& interface : facts.Of<Interface>()) words.Add(interface.value.name);
  for (const Fact<RdmaDevice>& device : facts.Of<RdmaDevice>()) words.Add(device.value.name);
}

void AddNames(const Study& study, const Report& report, NameHider& names) {
  for (const std::string& host : HostNamesIn(study)) names.AddHost(host);
  for (const InputSummary& input : report.inputs) names.AddPath(input.path);
  names.AddUser(Variable("USER"));
  for (const RunAnalysis& run : study.runs) {
    for (const Fact<Setting>& fact : run.facts.Of<Setting>()) {
      const auto& [kind, key, value] = fact.value;
      if (kind == SettingKind::kVersion) names.AddVersion(value);
      if (IsOneOf(key, {"user", "username"})) names.AddUser(value);
      if (value.starts_with('/') && Contains(value, " ")) names.AddPath(value);
    }
  }
  // The JSON has every text.
  RenderJson(report, [&](std::string_view text) { return names.Learn(text), std::string(); });
}

// The parts of facts that checks put into their sentences.
void AddQuotedFacts(const Facts& facts, Redactor& redactor) {
  for (const Fact<Event>& event : facts.Of<Event>()) {
    redactor.AddQuote(event.value.detail);
    if (event.value.kind != EventKind::kException) redactor.AddQuote(event.value.subject);
  }
  for (const Fact<SharedProbe>& probe : facts.Of<SharedProbe>()) {
    for (const ProbedHost& host : probe.value->hosts) {
      redactor.AddQuote(host.untried);
      for (const Trial& trial : host.trials) redactor.AddQuote(trial.error);
      for (const auto& [name, value] : host.network.variables)
        redactor.LearnValue({name, value, Place::kSetting}, true);
    }
  }
}

void AddQuotedRun(const RunAnalysis& run, Redactor& redactor) {
  if (run.label) redactor.AddQuote(run.name);
  if (run.IsDisputed()) {
    redactor.AddQuote(run.step_estimate->taken.source.text);
    redactor.AddQuote(run.step_estimate->disputed_by->source.text);
  }
  const auto add_sample = [&](const std::optional<StackSample>& sample) {
    if (sample) redactor.AddQuote(PlaceOf(*sample));
  };
  if (run.pause) add_sample(run.pause->sample);
  if (run.loop_time) add_sample(run.loop_time->line);
  for (size_t kind = 0; run.episodes && kind < kEpisodeKinds; ++kind)
    add_sample(run.episodes->kinds[kind].longest.sample);
  if (const std::optional<Failure>& failure = run.outcome.first_failure) {
    // The class says what a message's quotes hold, as in `KeyError: 'labels'`.
    redactor.AddQuote(failure->type + ": " + failure->message);
    for (const std::string& text : {failure->message, failure->cause, failure->frame}) redactor.AddQuote(text);
  }
}

void AddEvidence(const Study& study, const Report& report, Redactor& redactor) {
  std::set<std::pair<std::string_view, int64_t>> rows;
  for (const RunAnalysis& run : study.runs) {
    if (run.IsTableRow() && run.timing_source) rows.emplace(run.timing_source->file, run.timing_source->line);
  }
  for (const Finding& finding : report.findings) {
    for (const Source& source : finding.evidence)
      rows.contains({source.file, source.line}) ? redactor.AddRow(source.text) : redactor.AddQuote(source.text);
  }
  for (const RankPlace& place : report.places) {
    for (const std::string& frame : place.stack) redactor.AddQuote(frame);
  }
  for (const Comparison& comparison : report.comparisons) {
    if (!comparison.changes) continue;
    for (const WorkChange& change : comparison.changes->work) {
      // A kernel's name is a compiler's, and looks like a key.
      if (change.kind != WorkKind::kKernel) redactor.AddQuote(change.name);
      redactor.AddQuote(change.line);
    }
  }
}

// What a library or a device says of itself stays. A script's own options are masked unless they are plain.
void MaskDifferences(const Study& study, Report& report, Redactor& redactor) {
  std::set<std::string_view> reported = {"script", "launcher"};
  for (const RunAnalysis& run : study.runs) {
    for (const Fact<Setting>& fact : run.facts.Of<Setting>()) {
      const auto& [kind, key, value] = fact.value;
      if (kind == SettingKind::kVersion || kind == SettingKind::kHardware) reported.insert(key);
    }
  }
  const auto for_each_value = [&](const auto& visit) {
    for (Comparison& comparison : report.comparisons) {
      for (Difference& difference : comparison.differences) {
        for (std::optional<std::string>* side : {&difference.baseline, &difference.other}) {
          const Place place = difference.bears_on_speed ? Place::kField : Place::kSetting;
          if (*side) visit(difference, Value{difference.key, **side, place}, **side);
        }
      }
    }
  };
  for_each_value([&](const Difference& difference, const Value& value, std::string& /*text*/) {
    reported.contains(value.name) ? redactor.AddQuote(value.text)
                                  : redactor.LearnValue(value, difference.bears_on_speed);
  });
  for_each_value([&](const Difference& /*difference*/, const Value& value, std::string& text) {
    if (!reported.contains(value.name)) text = redactor.Mask(value);
  });
  for (Comparison& comparison : report.comparisons) {
    for (Difference& difference : comparison.differences) difference.key = redactor.MaskName(difference.key);
  }
}

void LearnSettings(const Facts& facts, Redactor& redactor) {
  for (const Fact<Setting>& fact : facts.Of<Setting>()) {
    const auto& [kind, key, value] = fact.value;
    if (kind == SettingKind::kVariable) redactor.LearnValue({key, value, Place::kSetting}, true);
    if (kind == SettingKind::kOption) redactor.LearnValue({key, value, Place::kField});
  }
  for (const Fact<Launch>& launch : facts.Of<Launch>()) redactor.LearnValues(launch.source.text);
}

std::set<std::string, std::less<>> CommandsIn(const Report& report) {
  std::set<std::string, std::less<>> all;
  const auto add = [&](const std::vector<std::string>& commands) {
    for (const std::string& command : commands) all.insert({command, Printable(command)});
  };
  for (const Finding& finding : report.findings) add(finding.fix.commands);
  for (const NextStep& step : report.next_steps) add(step.advice.commands);
  for (const HostSummary& host : report.hosts) add(host.exports);
  return all;
}

// A stand-in that swallowed a quote would hand the rest of that word to the shell.
std::string HideBetweenQuotes(std::string_view command, Redactor& redactor) {
  std::string hidden;
  for (; Contains(command, "'"); command = After(command, "'")) hidden += redactor.Hide(Before(command, "'")) + "'";
  return hidden + redactor.Hide(command);
}

}  // namespace

Filter Redact(const Study& study, Report& report) {
  Vocabulary words = PublicWords();
  for (const Facts* facts : FactsIn(study)) AddDeviceNames(*facts, words);
  const auto redactor = std::make_shared<Redactor>(std::move(words), IsKnownSetting);
  AddNames(study, report, redactor->names());
  AddEvidence(study, report, *redactor);
  for (const RunAnalysis& run : study.runs) AddQuotedRun(run, *redactor);
  for (const Facts* facts : FactsIn(study)) {
    AddQuotedFacts(*facts, *redactor);
    LearnSettings(*facts, *redactor);
  }
  ForEachSettingLine(report.inputs, [&](std::string_view line) { redactor->LearnValues(line); });
  MaskDifferences(study, report, *redactor);
  // Hiding every text once gives the stand-ins the same numbers in every form of the report.
  Filter hide = [redactor, commands = CommandsIn(report)](std::string_view text) {
    return commands.contains(text) ? HideBetweenQuotes(text, *redactor) : redactor->Hide(text);
  };
  RenderJson(report, hide);
  return hide;
}

Filter MessageRedactor(const std::vector<std::string>& arguments, const std::vector<std::string>& hosts) {
  const auto redactor = std::make_shared<Redactor>(PublicWords(), IsKnownSetting);
  NameHider& names = redactor->names();
  for (const std::string& host : hosts) names.AddHost(host);
  names.AddHost(HostName());
  names.AddHost(Variable("MASTER_ADDR"));
  names.AddUser(Variable("USER"));
  std::vector<std::string> others;
  for (const std::string& argument : arguments) {
    std::error_code ignored;
    const bool is_path =
        !ContainsAny(argument, {"=", "://"}) && (Contains(argument, "/") || std::filesystem::exists(argument, ignored));
    is_path ? names.AddPath(argument) : others.push_back(argument);
  }
  // Any word but a flag is a value, and the flag before it gives its name.
  for (std::string_view name; const std::string_view word : others) {
    const bool has_name = word.starts_with('-') || Contains(word, "=");
    if (has_name) name = Before(word, "=");
    redactor->LearnValue({name, has_name ? After(word, "=") : word, Place::kField}, true);
    if (!has_name || Contains(word, "=")) name = "";
  }
  return [redactor](std::string_view message) {
    // The list of a folder's files that could not be used.
    static const Pattern files(R"((?m)^  ([^\n]*/[^\n]*?): )");
    for (const Match& file : files.FindAll(message)) redactor->names().AddPath(file[1]);
    redactor->names().Learn(message);
    return redactor->Hide(message);
  };
}

}  // namespace paceline
