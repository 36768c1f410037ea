// torchrun's agent, which torch.distributed.launch and accelerate use too: its log lines and its summary of failures.

#include <map>

#include "base/signal_names.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/endings/rules.h"
#include "importers/registry.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

using enum EventKind;

void ReadFirstFailure(const Line& line, const Match& match) {
  static const Pattern agent_pid(R"(^E\d+ [\d:.]+ (\d+) )");
  line.Emit(Event{.kind = kRankExited,
                  .subject = "torchrun",
                  .detail = std::string(agent_pid.Capture(line.text)),
                  .number = match.Int(1),
                  .expected = match.Int(2)});
}

void ReadSignal(const Line& line, const Match& match) {
  const int number = match[1].empty() ? match.Int(2) : SignalNumber(match[1]);
  line.Emit(Event{.kind = kSignalled, .number = number});
}

// The agent waits at this barrier only after its own ranks have succeeded.
void ReadExitBarrier(const Line& line, const Match& /*match*/) {
  line.Emit(kExitedWell);
  line.Emit(kShutdownWarning);
}

constexpr EndingRule kRules[] = {
    {"torchrun", R"(failed \(exitcode: )", R"(exitcode: (-?\d+)\) local_rank: (\d+))", ReadFirstFailure},
    {"torchrun", "death signal, shutting down", R"(Received (?:Signals\.(\w+)|(\d+)) death)", ReadSignal},
    {"torchrun", "attempts left; will restart worker group", "", EmitKind<kRestarted>},
    {"torchrun", "worker group successfully finished", "", EmitKind<kExitedWell>},
    {"torchrun", "Error waiting on exit barrier", "", ReadExitBarrier},
};

// Each host's agent lists its own ranks, and only here by their rank in the job.
class SummaryImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(^Root Cause(?: \(first observed failure\))?:)", "^(?:Other )?Failures:",
            R"(^ +(?:time *: \d{4}-\d\d-\d\d_|host {6}: |rank *: \d+ \(local_rank|exitcode *: -?\d+ \(pid))"};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    static const Pattern ranks(R"((\d+) \(local_rank: (\d+))");
    if (entries_.size() > kMostAgents) entries_.clear();
    Entry& entry = entries_[{line.origin.scope.host, line.origin.scope.task}];
    if (triggered[0] != kField) {
      entry = {.is_root = triggered[0] == kRootHeading};
      line.Emit(kLauncherGaveUp);
      return "torchrun";
    }
    const std::string_view key = Trim(Before(line.text, ":"));
    const std::string_view value = Trim(After(line.text, ":"));
    if (key == "time") entry.time_seconds = FindTimeOfYear(value);
    if (key == "host") entry.host = value;
    if (const auto match = key == "rank" ? ranks.Find(value) : std::nullopt) {
      entry.rank = match->Int(1);
      entry.local_rank = match->Int(2);
    }
    if (key != "exitcode") return "torchrun";
    Line located = line.ForRank(entry.rank);
    if (!entry.host.empty()) located.origin.scope.host = entry.host;
    located.Emit(Event{.kind = entry.is_root ? kRankExited : kPeerExited,
                       .number = ParseInt(Before(value, " ")).value_or(1),
                       .expected = entry.local_rank,
                       .time_seconds = entry.time_seconds});
    entry = {};
    return "torchrun";
  }

 private:
  enum Trigger { kRootHeading, kOthersHeading, kField };
  static constexpr size_t kMostAgents = 4096;

  struct Entry {
    bool is_root = false;
    std::optional<double> time_seconds;
    std::string host;
    int rank = -1;
    int local_rank = -1;
  };

  std::map<std::pair<std::string, int>, Entry> entries_;
};

}  // namespace

std::span<const EndingRule> TorchrunRules() { return kRules; }

std::unique_ptr<Importer> MakeTorchrunSummaryImporter() { return std::make_unique<SummaryImporter>(); }

}  // namespace paceline
