// The mpirun of Open MPI, of MPICH and Intel MPI, and HPE's PALS.

#include "importers/endings/rules.h"

namespace paceline {
namespace {

// What mpirun calls a rank is a task to us, since it may be a launcher.
void EmitExit(Line line, int task, std::string_view host, int status) {
  line.origin.scope.task = task;
  line.origin.scope.host = host;
  line.Emit(Event{.kind = EventKind::kRankExited, .number = status});
}

void ReadOpenMpiSignal(const Line& line, const Match& match) { EmitExit(line, match.Int(1), match[2], -match.Int(3)); }

void ReadPals(const Line& line, const Match& match) {
  if (match.Int(3) != 0)
    EmitExit(line, match.Int(1), "", match[2] == "died from signal" ? -match.Int(3) : match.Int(3));
}

void ReadSignal(const Line& line, const Match& match) { EmitCommandExit(line, -match.Int(1)); }

constexpr EndingRule kRules[] = {
    {"mpirun", "noticed that process rank ", R"(rank (\d+) with PID \d+ on node (\S+) exited on signal (\d+))",
     ReadOpenMpiSignal},
    {"mpirun", "detected that one or more processes exited with non-zero status|BAD TERMINATION OF ONE OF YOUR", "",
     EmitKind<EventKind::kLauncherGaveUp>},
    {"mpirun", R"((?:KILLED BY SIGNAL: |TERMINATED WITH THE EXIT STRING: [A-Za-z ]+\(signal )(\d+))", "", ReadSignal},
    {"mpirun", R"(: rank (\d+) (died from signal|exited with code) (\d+))", "", ReadPals},
};

}  // namespace

std::span<const EndingRule> MpirunRules() { return kRules; }

}  // namespace paceline
