#include "ingest/grouping.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <tuple>
#include <utility>

#include "base/signal_names.h"
#include "base/statistics.h"
#include "ingest/derive.h"
#include "ingest/owners.h"
#include "ingest/process_jobs.h"
#include "ingest/recorded_lives.h"
#include "ingest/text_jobs.h"
#include "model/watch.h"

// Segments of one kind are joined into jobs first. Recorded jobs and logs are runs. The other kinds are then given to
// the runs that they are about, and what finds no owner is a run of its own.

namespace paceline {
namespace {

constexpr double kSameStepTolerance = 0.15;

struct Kinds {
  Jobs recordings, watches, traces, dumps, logs, commands, rows, settings;
};

bool IsLog(const Run& run) {
  const Facts& facts = run.facts;
  const auto is_output = [](const Fact<Event>& event) {
    return event.basis == Basis::kMeasured && event.value.kind > EventKind::kEnvironmentHeader;
  };
  return run.Trains() || run.Failed() || !run.series.empty() || !facts.Of<Member>().empty() || run.announced_size ||
         std::ranges::any_of(facts.Of<Event>(), is_output);
}

// The kind of a segment whose format tells it; null for other text.
Jobs* KindByFormat(const Run& segment, Kinds& kinds) {
  if (!segment.facts.Of<SharedTrace>().empty()) return &kinds.traces;
  if (!segment.facts.Of<SharedFlightRecord>().empty()) return &kinds.dumps;
  if (!segment.facts.Of<SharedWatch>().empty()) return &kinds.watches;
  if (!segment.facts.Of<Recording>().empty()) return &kinds.recordings;
  return segment.IsTableRow() ? &kinds.rows : nullptr;
}

// A snapshot is one fact about all the ranks of a host. It places them, but claims no rank in a group: their own
// recordings and logs do that, and a second claim would look like a second process.
void AddRankStates(Run& segment) {
  const bool was_interrupted = segment.facts.Of<SharedWatch>()[0].value->was_interrupted;
  for (const auto& rank : segment.facts.Of<SharedWatch>()[0].value->ranks) {
    if (rank.rank < 0) continue;
    segment.facts.Of<Member>().push_back({{}, {rank.host, rank.pid, rank.rank}, Basis::kMeasured, rank.source});
    // A rank that dies in its first moments has written no recording. NCCL aborts a rank that merely waited.
    if (rank.ended_first && !was_interrupted && rank.signal != SIGABRT &&
        (rank.signal == SIGKILL || IsCrashSignal(rank.signal)))
      segment.facts.Of<Event>().push_back({{.kind = EventKind::kRankExited, .number = -rank.signal},
                                           {rank.host, rank.pid, rank.rank},
                                           Basis::kMeasured,
                                           rank.source});
    if (rank.group_size > 0 && segment.facts.Of<Quantity>().empty())
      segment.facts.Of<Quantity>().push_back(
          {{Measure::kWorldSize, 1.0 * rank.group_size}, {}, Basis::kStated, rank.source});
  }
}

// A log joins the latest job that it fits. Where NAME.out holds several runs, the end of NAME.err is the last one's, so
// its segments come after them, from the last to the first. Beside one run they stay in order.
std::vector<Run*> PutErrorsAfterOutput(std::vector<Run>& segments) {
  std::map<std::string, std::vector<ptrdiff_t>> outputs;  // By path.
  std::vector<Run*> order;
  for (Run& segment : segments) {
    if (segment.files[0].ends_with(".out")) outputs[segment.files[0]].push_back(std::ssize(order));
    order.push_back(&segment);
  }
  std::ranges::stable_sort(order, {}, [&](const Run* segment) {
    const std::string& path = segment->files[0];
    const ptrdiff_t own = segment - segments.data();
    const auto output = path.ends_with(".err") ? outputs.find(path.substr(0, path.size() - 3) + "out") : outputs.end();
    if (output == outputs.end()) return std::tuple(own, false, own);
    return std::tuple(output->second.back(), true, output->second.size() > 1 ? -own : own);
  });
  return order;
}

Kinds SortByKind(std::vector<Run> segments) {
  Kinds kinds;
  for (size_t order = 0; Run * next : PutErrorsAfterOutput(segments)) {
    Run& segment = *next;
    segment.order = order++;
    Jobs* kind = KindByFormat(segment, kinds);
    if (kind == nullptr) ApplyFileName(segment);
    if (kind == &kinds.watches) AddRankStates(segment);
    Derive(segment);
    if (kind == nullptr)
      kind = IsLog(segment) ? &kinds.logs : segment.launch() != nullptr ? &kinds.commands : &kinds.settings;
    kind->emplace_back(std::move(segment));
  }
  return kinds;
}

bool IsOutputOf(const Job& recorded, const Job& log) {
  const std::optional<double> step = log.run().seconds[Phase::kStep];
  return !Contradict(recorded, log) && !VersionsDiffer(recorded, log) &&
         (!step || Near(*step, recorded.run().seconds[Phase::kStep].value_or(0), kSameStepTolerance));
}

size_t OrderOf(const Job& job) { return job.run().order; }

}  // namespace

std::vector<Run> GroupIntoRuns(std::vector<Run> segments, std::vector<std::string>& decisions) {
  Kinds kinds = SortByKind(std::move(segments));
  Jobs runs = JoinRecordings(std::move(kinds.recordings));
  const auto add_runs = [&](Jobs jobs) { std::ranges::move(jobs, std::back_inserter(runs)); };
  const bool is_recorded = !runs.empty();
  Jobs watches = GiveOutWatches(JoinWatches(std::move(kinds.watches)), runs);
  for (Job& log : JoinLogs(std::move(kinds.logs))) {
    if (is_recorded && runs.size() == 1 && IsOutputOf(runs[0], log)) {
      runs[0].Merge(log);
    } else {
      runs.push_back(std::move(log));
    }
  }

  add_runs(GiveOutCaptures(std::move(watches), runs));
  add_runs(GiveOutCaptures(JoinTraces(std::move(kinds.traces), decisions), runs));
  add_runs(GiveOutCaptures(JoinDumps(std::move(kinds.dumps), decisions), runs));
  // Commands go to logs first, so that rows can be matched by the sizes that commands give. The rest may go to rows.
  Jobs commands = GiveOutCommands(JoinCommands(std::move(kinds.commands)), runs);
  add_runs(GiveOutRows(std::move(kinds.rows), runs));
  SortBy(runs, OrderOf);
  add_runs(GiveOutCommands(std::move(commands), runs));
  add_runs(JoinSettings(GiveOutSettings(std::move(kinds.settings), runs)));
  SortBy(runs, OrderOf);

  std::vector<Run> finished;
  finished.reserve(runs.size());
  for (Job& run : runs) finished.push_back(std::move(run).Finish());
  MarkRecordedLives(finished);
  return finished;
}

}  // namespace paceline
