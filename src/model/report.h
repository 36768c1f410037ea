#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/advice.h"
#include "model/estimate.h"
#include "model/fact.h"
#include "model/forecast.h"
#include "model/gate.h"
#include "model/group_traffic.h"
#include "model/layout.h"
#include "model/outcome.h"
#include "model/trace.h"
#include "model/tuning.h"

namespace paceline {

enum class Confidence { kCause, kSuspect, kHarmless };
enum class Verdict { kProblem, kHealthy, kUndecided };
enum class FindingKind {
  kStops,    // The job does not start, or it stops.
  kSlows,    // It runs, but slowly.
  kSymptom,  // Measured, with the cause still open.
};

struct Finding {
  std::string id;
  FindingKind kind = FindingKind::kSlows;
  Confidence confidence = Confidence::kSuspect;
  std::string headline;  // One plain sentence, which opens the report when this finding is first.
  std::string summary;   // The arithmetic.
  std::vector<Source> evidence;
  std::vector<int> ranks;  // Culprits only.
  std::optional<double> lost_share;
  Advice fix;
  std::vector<size_t> runs;      // Indices of the runs that it is about; empty if it is about the machines.
  std::string former_id;         // That an earlier release gave to this case, and --fail-on still accepts.
  bool costs_whole_run = false;  // Its share is of the run, and not of each step.
};

// What the input could not decide, and the measurement that would.
struct NextStep {
  std::string question;
  Advice advice;
};

struct RankSummary {
  int rank = 0;
  std::string host;
  PhaseSeconds seconds;
  std::optional<double> collective_calls;  // In each step, apart from DDP's exchange.
  std::optional<double> collective_bytes;
  std::optional<double> collective_seconds;
  SharedTrace trace;
  std::optional<double> waiting_seconds;  // In traced collectives, for other ranks.
  std::optional<double> peak_host_bytes;
  std::optional<double> peak_device_bytes;
};

struct RunSummary {
  std::string name;
  std::vector<std::string> files;
  std::optional<int> world_size;
  std::optional<int> hosts;
  PhaseSeconds seconds;
  std::optional<double> steps_per_epoch;
  std::optional<double> epoch_seconds;
  std::optional<double> samples_per_second;
  std::vector<RankSummary> ranks;
  bool is_recorded = false;
  std::optional<AppliedFix> fix;
  std::optional<MatchedRanks> matched;
  Outcome outcome;
  Parallelism parallelism;
  std::optional<Estimate> step_estimate;
  StepUnit step_unit = StepUnit::kUnknown;
  std::optional<TimeSpent> time;
  std::optional<double> tokens_per_second;
  std::optional<double> flops_per_second;
  std::optional<double> link_bytes;
  std::vector<GroupTraffic> groups;  // Only those that were counted.
  std::vector<Remedy> remedies;
};

struct Difference {
  std::string key;
  std::optional<std::string> baseline;
  std::optional<std::string> other;
  bool bears_on_speed = false;
};

struct Comparison {
  size_t baseline = 0;  // Indices of runs.
  size_t other = 0;
  std::optional<double> speedup;
  std::optional<double> efficiency;
  std::string method;  // What was compared, and what had to be assumed.
  std::vector<Difference> differences;
  std::optional<std::string> grown_phase;  // The part of the step that accounts for most of its growth.
  double grown_seconds = 0;
  std::optional<TraceChanges> changes;  // If both runs have traces.
};

struct InputSummary {
  std::string path;
  std::vector<std::string> formats;
  std::optional<std::string> skipped;
  std::optional<std::string> warning;  // It was read, but not to its end.
  bool unreadable = false;
  size_t files = 1;  // More where one entry stands for the skipped files of a folder.
  // False where the text came out of records, whose numbers put facts in order but cannot be looked up.
  bool has_lines = true;
};

// A host as a probe found it.
struct HostSummary {
  std::string name;
  int index = 0;
  std::string address;                       // At which the others should reach it.
  std::vector<std::string> nccl_interfaces;  // Those that it would pick as things stand.
  std::vector<std::string> gloo_interfaces;
  double cpus = 0;
  std::optional<double> shm_bytes;
  std::vector<std::string> gpus;
  std::string farthest_gpu_path;
  std::map<std::string, std::string> versions;
  std::vector<std::string> exports;
};

// Where a rank stood when its job hung or broke.
struct RankPlace {
  int rank = 0;
  std::string host;
  int pid = 0;
  std::string state;               // One of the words in docs/report.md.
  std::string collective;          // That it waits in.
  std::string account;             // `waits in all_reduce 12`
  std::vector<std::string> stack;  // Innermost first.
};

struct Report {
  Verdict verdict = Verdict::kUndecided;
  std::string headline;
  std::vector<Finding> findings;
  bool has_regression = false;  // Even if a cause explains it, and so takes its place in the findings.
  std::vector<RunSummary> runs;
  std::vector<Comparison> comparisons;
  std::vector<Link> links;
  std::vector<HostSummary> hosts;
  std::vector<RankPlace> places;
  std::optional<double> stalled_seconds;
  std::vector<NextStep> next_steps;
  std::vector<std::string> decisions;  // How the inputs were grouped into runs.
  std::vector<InputSummary> inputs;
  std::optional<Forecast> forecast;
  std::optional<Gate> gate;
  bool shows_gate = false;  // The JSON always has it.
  std::optional<Tuning> tuning;

  // That of `predict`, which diagnoses nothing.
  bool IsForecast() const { return forecast && hosts.empty(); }
};

// What `paceline explain` and the manual say about a finding.
struct Explanation {
  std::string_view id;
  FindingKind kind;
  std::string_view title;
  std::string_view detects;
  std::string_view why;
  std::string_view fix;
  std::string_view not_when;
};

}  // namespace paceline
