#include "diagnosis/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/contrast.h"
#include "analysis/describe.h"
#include "analysis/fitted_replay.h"
#include "analysis/interface_plan.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/ending.h"

namespace paceline {
namespace {

constexpr double kGoodEfficiency = 0.75;

// Health needs evidence: good scaling, or a step that is mostly computing.
std::optional<std::string> HealthOf(const RunAnalysis& run) {
  if (const std::optional<Contrast>& loss = run.scaling_loss) {
    if (1 - loss->lost_share < kGoodEfficiency) return std::nullopt;
    return fmt::format("{} give {:.2f}x the throughput of {}, {} of linear.", DescribeSize(run), loss->speedup.ratio,
                       DescribeSize(*loss->reference), FormatPercent(1 - loss->lost_share));
  }
  if (run.facts.Has(EventKind::kBenchmarkPassed) && !run.SpansHosts())
    return "The collective benchmark ran with no errors.";
  if (!run.waiting || 1 - run.waiting->share - run.waiting->unmeasured_share < kGoodEfficiency) return std::nullopt;
  return fmt::format("A step takes {}, with {} of that waiting for {}.", FormatSeconds(run.waiting->step_seconds),
                     FormatPercent(run.waiting->share), run.waiting->reason);
}

std::optional<std::string> FindHealth(const Study& study) {
  // The trouble may be in what a limit cut off.
  if (std::ranges::any_of(study.runs, &Run::is_cut)) return std::nullopt;
  const auto misses_a_wait = [](const RunAnalysis& run) {
    return std::ranges::any_of(run.facts.Of<Recording>(), [](const auto& fact) { return !fact.value.SeesAllWaits(); });
  };
  if (study.runs.size() == 1 && misses_a_wait(study.runs[0])) return std::nullopt;
  std::optional<std::string> health;
  bool is_scaling = false;
  for (const RunAnalysis& run : study.runs) {
    const bool scales = run.scaling_loss.has_value();
    const std::optional<std::string> own = HealthOf(run);
    if (scales && !own) return std::nullopt;
    if (own && (scales || !is_scaling)) health = own;
    is_scaling |= scales;
  }
  if (is_scaling || study.comparisons.empty()) return health;
  if (study.comparisons[0].changes && std::ranges::any_of(study.comparisons[0].differences, ChangesTheWork))
    return std::nullopt;
  const std::optional<double> speedup = study.comparisons[0].speedup;
  if (!speedup) return health;
  const Comparison& comparison = study.comparisons[0];
  if (study.runs[comparison.other].DiffersByNoise())
    return fmt::format("The steps take {} and {}, a difference within step-to-step noise.",
                       FormatSeconds(comparison.changes->steps[0].duration),
                       FormatSeconds(comparison.changes->steps[1].duration));
  if (*speedup < 1 - kSmallestRealSlowdown) return std::nullopt;
  // Where nobody says which run came first, a wide gap may as well be the slower run's fault.
  constexpr double kWideGap = 4;
  if (!study.sides_named && *speedup > kWideGap) return std::nullopt;
  // A job that was started again, and wrote on in its log, is no baseline for itself.
  const RunAnalysis& other = study.runs[comparison.other];
  if (!study.sides_named && !other.label && other.files == study.runs[comparison.baseline].files) return health;
  return fmt::format("{} has {:.2f}x the throughput of {}.", study.runs[comparison.other].name, *speedup,
                     study.runs[comparison.baseline].name);
}

void Ask(NextStep step, Report& report) {
  if (std::ranges::find(report.next_steps, step.question, &NextStep::question) == report.next_steps.end())
    report.next_steps.push_back(std::move(step));
}

void NoteWhatTracesLack(const RunAnalysis& run, Report& report) {
  const auto ask = [&](std::string question, std::string text) {
    Ask({std::move(question), {std::move(text)}}, report);
  };
  const std::vector<const Trace*> traces = run.Traces();
  const Trace& first = *traces[0];
  if (std::ssize(traces) < run.world_size.value_or(first.collectives.empty() ? 0 : 2)) {
    ask(fmt::format(
            "Is there a straggler, or is the link slow? {} cannot tell a transfer from a wait for the others.",
            traces.size() == 1 ? "One rank alone" : fmt::format("{} ranks of {}", traces.size(), *run.world_size)),
        "Give the traces of all ranks.");
  }
  if (first.lacks_gpu)
    ask("What does the GPU do? The trace has only the CPU's events.",
        "Add ProfilerActivity.CUDA to the profiler's activities.");
  if (!first.has_steps)
    ask("How long is a step? The trace marks none.",
        Contains(first.file, ".sqlite") ? "Put an NVTX range named `step` around each one."
                                        : "Give the profiler a schedule, and call its step() after each one.");
}

// Time is no measure of a change between runs that do different work, so that is said before all else.
void WarnOfUnlikeRuns(const Study& study, Report& report) {
  if (!study.sides_named || !study.comparisons[0].changes) return;
  std::vector<std::string> unlike;
  for (const Difference& difference : study.comparisons[0].differences) {
    if (ChangesTheWork(difference))
      unlike.push_back(fmt::format("{} {} against {}", difference.key, *difference.baseline, *difference.other));
  }
  if (!unlike.empty())
    report.headline = fmt::format("The runs are not alike: {}. {}", Join(unlike, "; "), report.headline);
}

void NoteWhatIsNotMeasured(const Recording& recording, Report& report) {
  for (const auto& [measure, reason] : recording.unmeasured) {
    std::string name = measure;
    std::ranges::replace(name, '_', ' ');
    Ask({fmt::format("What about the {}?", name), {fmt::format("It is not measured, since {}.", reason)}}, report);
  }
}

bool NeedsProfileOfSplit(const RunAnalysis& run) {
  return run.parallelism.SplitsModel() && !run.TimesSplitWaits() && run.Traces().empty() &&
         run.facts.Of<Profile>().empty() && run.IsTimed() && !run.Failed();
}

void NoteWhatIsNotSeen(const Study& study, Report& report) {
  for (const RunAnalysis& run : study.runs) {
    const std::vector<Fact<Recording>>& recordings = run.facts.Of<Recording>();
    if (!run.Traces().empty() && recordings.empty()) NoteWhatTracesLack(run, report);
    if (NeedsProfileOfSplit(run) && report.verdict != Verdict::kHealthy &&
        (report.findings.empty() || report.findings[0].confidence != Confidence::kCause)) {
      Ask({fmt::format("How long do the collectives take? The job uses {}, and nothing here times them.",
                       run.parallelism.name),
           {"A recording with a profile shows them:", {RunCommandWith(run, "--steps 20 --profile")}}},
          report);
    }
    for (const Fact<Recording>& recording : recordings) NoteWhatIsNotMeasured(recording.value, report);
    if (recordings.empty()) continue;
    if (std::ssize(recordings) < recordings[0].value.group_size) {
      report.next_steps.push_back({fmt::format("What do the other ranks do? Only {} of {} are here.", recordings.size(),
                                               recordings[0].value.group_size),
                                   {"Record on every host. If they could not send their folders, copy them here:",
                                    {"paceline diagnose FOLDER_0 FOLDER_1"}}});
    }
  }
}

std::string SumUpTraces(const Study& study, const Trace& trace) {
  if (!study.comparisons.empty() && study.comparisons[0].changes && trace.has_steps) {
    const auto& [before, after] = study.comparisons[0].changes->steps;
    return fmt::format("A step takes {} against {}.", FormatSeconds(before.duration), FormatSeconds(after.duration));
  }
  const double idle = trace.mean.Idle() / trace.mean.duration;
  if (trace.gpu && !trace.is_cut && idle > 1 - kGoodEfficiency)
    return fmt::format("The GPU idles for {} of the {}, but nothing in it decides why.", FormatPercent(idle),
                       trace.has_steps ? "traced step" : "trace");
  return "Nothing in the traces points to a cause, but they are too little to call the job healthy.";
}

// The latest, unless a job that has run on several hosts has more to say.
const Probe* ProbeToJudge(const Study& study) {
  const std::vector<Fact<SharedProbe>>& probes = study.machine.Of<SharedProbe>();
  return probes.empty() || std::ranges::any_of(study.runs, &RunAnalysis::SpansHosts) ? nullptr
                                                                                     : probes.back().value.get();
}

std::string SumUp(const Probe& probe, const Report& report) {
  std::string text = "This host is ready.";
  if (probe.hosts.size() > 1) text = fmt::format("The {} hosts reach each other", probe.hosts.size());
  if (!probe.links.empty())
    text += " at " +
            FormatBitsPerSecond(std::ranges::min(probe.links, {}, &Transfer::bits_per_second).bits_per_second) +
            " or more";
  if (probe.hosts.size() > 1) text += ".";
  if (TrialResult(probe, false) == "ok" && !probe.hosts[0].trials.empty())
    text += fmt::format(" A real all-reduce over {} works.", probe.hosts[0].trials[0].backend);
  if (report.forecast && !report.forecast->withheld)
    text += fmt::format(" Expect {:.2f}x the throughput of {}.", *report.forecast->predictions[0].speedup,
                        Plural(report.forecast->known_ranks, "rank"));
  return text;
}

void NoteWhatProbeLacks(const Probe& probe, Report& report) {
  if (!HasJoined(probe)) return;
  const auto untried = std::ranges::find_if(probe.hosts, [](const ProbedHost& host) { return !host.untried.empty(); });
  if (untried != probe.hosts.end()) {
    report.next_steps.push_back({fmt::format("Do the versions agree, and does a real all-reduce work? On {}, {}.",
                                             untried->name, untried->untried),
                                 {"Run the probe in the job's environment, or name its Python with --python."}});
  }
  if (!probe.links.empty() && !report.forecast) {
    report.next_steps.push_back({"Will this link pay for your model?",
                                 {"Give its size and its step on one GPU, or a recording of it:",
                                  {"paceline probe ... --params 25M --step 0.4s"}}});
  }
}

void LeaveOpen(const Study& study, Report& report) {
  const RunAnalysis none;
  const RunAnalysis& run = study.runs.empty() ? none : study.runs.back();
  const bool is_timed = std::ranges::any_of(study.runs, &RunAnalysis::IsTimed);
  if (!run.facts.Of<SharedFlightRecord>().empty() && !is_timed) {
    report.headline = "No collective is pending in these dumps, and no rank is behind another.";
    report.next_steps.push_back({"If it hangs, where?", {kWatchAdvice, {kWatchCommand}}});
    return;
  }
  if (!run.Traces().empty()) {
    report.headline = SumUpTraces(study, *run.Traces()[0]);
    if (run.facts.Of<Recording>().empty())
      report.next_steps.push_back(
          {"Where does a step go without the profiler?", {"Record a few:", {RecordCommand(run)}}});
    return;
  }
  if (!is_timed && study.runs.size() > 1) {
    report.headline = "The set-ups differ, but nothing here measures them, so no difference can be blamed.";
    report.next_steps.push_back(
        {"Which part of the step differs?",
         AdviseToMeasure(run, "Record each set-up, then give both folders to `paceline compare`:")});
    return;
  }
  report.headline = is_timed ? "Nothing here points to a cause, but there is too little to call the job healthy."
                             : "Nothing here points to a cause, and nothing shows how fast the job runs.";
  if (!is_timed && run.HasGroup()) {
    report.next_steps.push_back({"If it hangs, where?", {kWatchAdvice, {kWatchCommand}}});
  }
  if (NeedsProfileOfSplit(run)) return;  // NoteWhatIsNotSeen asks for a profile.
  if (RecordingsOf(run).empty() && run.IsTimed() && !run.facts.Of<Recording>().empty())
    return;  // NoteWhatIsNotMeasured says why another recording would show no more.
  const bool has_one_rank = run.world_size == 1 || std::ranges::any_of(study.runs, [](const RunAnalysis& other) {
                              return other.world_size == 1 && other.IsTimed();
                            });
  report.next_steps.push_back(
      {"Where does a step's time go?",
       AdviseToMeasure(run, has_one_rank ? "Record a few steps:"
                                         : fmt::format("Add a log of the same job on one {}, or record a few steps:",
                                                       run.facts.Has(EventKind::kUsesCpu) ? "rank" : "GPU"))});
}

}  // namespace

void SetVerdict(const Study& study, Report& report) {
  const Probe* probe = ProbeToJudge(study);
  const auto failed = std::ranges::find_if(
      study.runs, [](const RunAnalysis& run) { return run.Failed() || run.outcome.ending == Ending::kFailed; });
  // What slowed the job says nothing of why it now hangs.
  if (!report.findings.empty() && report.findings[0].confidence != Confidence::kHarmless &&
      (!report.stalled_seconds || report.findings[0].kind == FindingKind::kStops)) {
    const Finding& top = report.findings[0];
    const bool is_measured =
        top.confidence == Confidence::kCause || failed != study.runs.end() || report.stalled_seconds ||
        (top.kind == FindingKind::kStops && !top.runs.empty() && study.runs[top.runs[0]].pause) ||
        std::ranges::any_of(report.findings, [](const Finding& finding) { return finding.lost_share.has_value(); });
    report.verdict = is_measured ? Verdict::kProblem : Verdict::kUndecided;
    report.headline =
        (top.confidence == Confidence::kSuspect && top.kind == FindingKind::kStops ? "Likely, but not proven. " : "") +
        top.headline;
    if (top.confidence == Confidence::kCause) report.next_steps.clear();
    if (!is_measured && report.next_steps.empty() && probe == nullptr)
      report.next_steps.push_back(
          {"Is it " + top.id + "?", {"Try its fix, and compare the two runs:", {"paceline compare BEFORE AFTER"}}});
  } else if (report.stalled_seconds) {
    const std::string time = FormatSeconds(*report.stalled_seconds);
    report.headline =
        study.FindWatchedHang()->ranks.empty()
            ? fmt::format("The launcher has waited {} for the other hosts, and has started no rank.", time)
            : fmt::format("The job has made no progress for {}, and no rank is to blame.", time);
  } else if (failed != study.runs.end() && !failed->facts.Of<SharedFlightRecord>().empty()) {
    report.headline = "Collectives are pending, but these dumps do not show a rank to blame.";
  } else if (probe != nullptr && HasJoined(*probe)) {
    report.verdict = Verdict::kHealthy;
    report.headline = "Nothing is wrong. " + SumUp(*probe, report);
    report.next_steps.clear();
  } else if (const std::optional<std::string> health = FindHealth(study)) {
    report.verdict = Verdict::kHealthy;
    report.headline = "Nothing is wrong. " + *health;
    report.next_steps.clear();
  } else {
    LeaveOpen(study, report);
  }
  if (probe != nullptr) NoteWhatProbeLacks(*probe, report);
  NoteWhatIsNotSeen(study, report);
  WarnOfUnlikeRuns(study, report);
  TellEnding(study, report);
}

}  // namespace paceline
