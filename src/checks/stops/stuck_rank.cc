#include <algorithm>
#include <map>

#include "analysis/hang.h"
#include "analysis/speed.h"
#include "base/text.h"
#include "checks/registry.h"
#include "checks/stops/stuck_rank_watched.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "stuck-rank",
    .kind = FindingKind::kStops,
    .title = "Some ranks never reach the collective",
    .detects =
        "Ranks time out in a collective that others have not entered, or a rank is killed and its peers lose their "
        "connections. In Flight Recorder dumps, the waits are followed across groups to the ranks that wait for "
        "nobody. The watchdog of `paceline run` does the same while the job hangs.",
    .why =
        "A collective ends only when every rank has called it. The ranks that report the timeout are the healthy ones; "
        "the culprit is busy, frozen or dead, and says nothing.",
    .fix =
        "Find what that rank is doing with py-spy, or why it died. If it is rightly busy, as when rank 0 alone "
        "evaluates, raise the group's timeout.",
    .not_when = "The silent rank is itself waiting in another group, or its log is not in the input.",
};

constexpr int kKilled = -9;
constexpr int kAborted = -6;  // What the watchdog does to a rank that waited.

void Report(const RunAnalysis& run, bool decides, const std::vector<int>& ranks, std::string summary,
            const std::vector<std::optional<Source>>& evidence, Findings& out) {
  FindingBuilder finding =
      out.Add(&run, decides, fmt::format("The job hangs because the others wait for {}.", DescribeRanks(ranks)));
  for (const int rank : ranks) finding.Blame(rank);
  for (const std::optional<Source>& source : evidence) finding.Cite(source);
  finding.Because(std::move(summary))
      .Fix(
          "Read the end of that rank's own log. While it hangs, this shows where it stands. If it is rightly busy, "
          "raise the timeout of init_process_group.",
          {"py-spy dump --pid PID_OF_THAT_RANK"});
}

bool CheckBarrier(const RunAnalysis& run, Findings& out) {
  const auto* barrier = run.facts.Find(EventKind::kRanksMissedBarrier);
  if (barrier == nullptr) return false;
  std::vector<int> ranks;
  for (const std::string_view rank : Split(barrier->value.subject, ",")) ranks.push_back(ParseInt(rank).value_or(-1));
  Report(run, true, ranks, "The rank that timed out names the one that it waited for.", {barrier->source}, out);
  return true;
}

bool CheckStacks(const RunAnalysis& run, Findings& out) {
  const std::vector<const Fact<Event>*> waiting = run.facts.All({EventKind::kStandsInCollective});
  const std::vector<const Fact<Event>*> elsewhere = run.facts.All({EventKind::kStandsElsewhere});
  if (elsewhere.empty() || elsewhere.size() > waiting.size()) return false;
  // One dump is a moment, in which a healthy rank may be anywhere.
  FindingBuilder finding = out.Add(
      &run, false, fmt::format("The job hangs because the others wait for process {}.", elsewhere[0]->scope.pid));
  for (const auto* stack : elsewhere) finding.Blame(stack->scope.rank).Cite(stack);
  finding
      .Because(fmt::format("{} of {} processes stand in a collective, and the rest somewhere else.", waiting.size(),
                           waiting.size() + elsewhere.size()))
      .Cite(waiting[0])
      .Fix("Dump it once more. If it has not moved, its stack shows what holds it up:",
           {fmt::format("py-spy dump --locals --pid {}", elsewhere[0]->scope.pid)});
  return true;
}

bool CheckDeath(const RunAnalysis& run, Findings& out) {
  const std::vector<const Fact<Event>*> closed = run.facts.All({EventKind::kPeerClosed});
  for (const auto* exit : run.facts.All({EventKind::kRankExited})) {
    const Event& event = exit->value;
    const bool by_signal = (event.number < -1 && event.number != kAborted && event.number != -15) ||
                           IsOneOf(event.detail, {"SIGKILL", "SIGSEGV"});
    // A local rank is a rank only on the first host.
    const int rank = run.SpansHosts() ? -1 : event.expected;
    const bool is_victim =
        std::ranges::any_of(closed, [&](const auto* peer) { return peer->scope.rank == rank || peer->scope.rank < 0; });
    if (!by_signal && (closed.empty() || is_victim || rank < 0)) continue;
    const bool was_killed = event.number == kKilled || event.detail == "SIGKILL";
    out.Add(&run, by_signal,
            fmt::format("The job stopped because {} died.", rank < 0 ? "a rank" : DescribeRanks({rank})))
        .Because(
            was_killed
                ? "It was killed with SIGKILL, which is most often the kernel's answer to running out of host memory."
                : "It ended first, and the others lost their connection to it.")
        .Blame(rank)
        .Cite(exit)
        .Cite(closed.empty() ? nullptr : closed[0])
        .Fix("Read the end of that rank's own log, and see what the kernel says on its host:",
             {"sudo dmesg -T | grep -iE 'killed process|segfault'"});
    return true;
  }
  return false;
}

void CheckTimeouts(const RunAnalysis& run, Findings& out) {
  const Fact<CollectiveWait>* awaited = nullptr;
  std::set<int> waiting;
  for (const Fact<CollectiveWait>& wait : run.facts.Of<CollectiveWait>()) {
    if (!wait.value.timed_out || wait.scope.rank < 0) continue;
    if (awaited == nullptr) awaited = &wait;
    waiting.insert(wait.scope.rank);
  }
  if (awaited == nullptr) return;

  std::set<int> entered = waiting;
  std::set<int> behind;
  std::vector<std::optional<Source>> evidence = {awaited->source};
  for (const Fact<CollectiveWait>& status : run.facts.Of<CollectiveWait>()) {
    if (waiting.contains(status.scope.rank) || !status.value.last_enqueued || !awaited->value.sequence) continue;
    const bool is_behind = status.value.last_enqueued < awaited->value.sequence;
    (is_behind ? behind : entered).insert(status.scope.rank);
    if (is_behind) evidence.emplace_back(status.source);
  }
  const std::string collective =
      awaited->value.sequence ? fmt::format("collective {:.0f}", *awaited->value.sequence) : "a collective";
  const std::string waiters = DescribeRanks({waiting.begin(), waiting.end()});
  if (!behind.empty()) {
    return Report(run, true, {behind.begin(), behind.end()},
                  fmt::format("The timeout of {} on {} found it not yet called there.", collective, waiters), evidence,
                  out);
  }
  const int size =
      run.world_size.value_or(std::max(*entered.rbegin(), run.ranks.empty() ? 0 : *run.ranks.rbegin()) + 1);
  std::vector<int> silent;
  for (int rank = 0; rank < std::min(size, 1 << 16); ++rank) {
    if (!entered.contains(rank)) silent.push_back(rank);
  }
  // Where most ranks or a whole host are silent, their logs are more likely missing.
  const bool is_whole_host = run.hosts > 1 && std::ssize(silent) * *run.hosts >= size &&
                             std::ranges::none_of(silent, [&](int rank) { return run.ranks.contains(rank); });
  if (silent.empty() || silent.size() > entered.size() || is_whole_host) {
    out.Ask(silent.empty() ? "Every rank waits in a collective. Where does each stand?"
                           : "Which rank do the others wait for? The input lacks some ranks' logs.",
            "Add every host's log, or the output of py-spy dump. Or start the job like this, for every rank's stack:",
            {kWatchCommand});
    return;
  }
  Report(run, run.world_size && (entered.size() > silent.size() || run.hosts == 1), silent,
         fmt::format("The timeout of {} is reported by {}. A rank that had entered it would report one too.",
                     collective, waiters),
         evidence, out);
}

std::string DescribeRoots(const Hang& hang) {
  const auto ranks = [](const std::set<int>& set) { return DescribeRanks({set.begin(), set.end()}); };
  const auto place = [](const Call& call) {
    return call.Describe() + (call.entry->line.empty() ? "" : ", called at " + call.entry->line);
  };
  std::vector<std::string> sentences;
  if (!hang.calls.empty())
    sentences.push_back(fmt::format("Rank {} waits in {}.", hang.calls[0].rank, place(hang.calls[0])));
  if (!hang.elsewhere.empty())
    sentences.push_back(
        fmt::format("Following all such waits leads to {}, where nothing is pending.", ranks(hang.elsewhere)));
  if (!hang.without_dump.empty())
    sentences.push_back(
        fmt::format("No dump is here from {}: a rank that died leaves none.", ranks(hang.without_dump)));
  if (!hang.stalled.empty()) {
    sentences.push_back(
        fmt::format("Rank {} is still in {}, which has ended for its peers. The GPU has stopped or failed on {}.",
                    hang.stalled_calls[0].rank, place(hang.stalled_calls[0]), ranks(hang.stalled)));
  }
  if (!hang.waiting.empty()) sentences.push_back(fmt::format("Held up, directly or not: {}.", ranks(hang.waiting)));
  return Join(sentences, " ");
}

bool CheckDumps(const RunAnalysis& run, Findings& out) {
  const std::optional<Hang> hang = TraceHang(run);
  if (!hang) return false;
  const std::vector<int> roots = hang->Roots();
  if (roots.empty()) {
    if (!hang->calls.empty() && hang->missing.empty()) {
      out.Ask(fmt::format("Every rank has called {}. Why does it not end?", hang->calls[0].Describe()),
              "Look at the path between the hosts, and give the output with this set:", {"export NCCL_DEBUG=INFO"});
    } else if (!hang->calls.empty()) {
      out.Ask(
          fmt::format("Whom does {} wait for? Only {} ranks' dumps are here.", hang->calls[0].Describe(), hang->dumps),
          "Add those of every host.", {});
    }
    return false;
  }
  std::vector<std::optional<Source>> evidence;
  for (const std::vector<Call>* calls : {&hang->calls, &hang->stalled_calls}) {
    for (size_t i = 0; i < std::min<size_t>(calls->size(), 2); ++i) evidence.emplace_back((*calls)[i].AsSource());
  }
  for (const Fact<SharedFlightRecord>& dump : run.facts.Of<SharedFlightRecord>()) {
    if (hang->elsewhere.contains(dump.scope.rank)) evidence.emplace_back(dump.source);
  }
  Report(run, hang->is_certain, roots, DescribeRoots(*hang), evidence, out);
  return true;
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (!CheckDumps(run, out) && !CheckBarrier(run, out) && !CheckDeath(run, out) && !CheckStacks(run, out))
    CheckTimeouts(run, out);
}

}  // namespace

Check StuckRankCheck() {
  return {.explanation = kExplanation, .check_run = CheckRun, .check_study = CheckWatchedRanks};
}

}  // namespace paceline
