// Reports of collectives that did not end, from ProcessGroupNCCL's watchdog and from gloo.

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kTimeout, kStatus, kGlooTimeout };

std::string_view Read(const Line& line, const Triggered& triggered) {
  if (triggered[0] == kGlooTimeout) {
    line.Emit(Call{{}, CallState::kRaised});
    line.Emit(EventKind::kCollectiveTimeout);
    return "gloo";
  }
  static const Pattern label(R"(\[(?:PG (?:ID )?(\d+)(?: PG GUID (\w+))?[^\]]*?)?Rank (\d+)\])");
  static const Pattern enqueued(R"((?i)last enqueued (?:NCCL )?work: (-?\d+))");
  static const Pattern sequence(R"((?:SeqNum=|at work: |sequence id: |at NCCL work: )(\d+))");
  const auto who = label.Find(line.text);
  Call call;
  if (who) call.group = (*who)[2].empty() ? (*who)[1] : (*who)[2];
  if (who) call.index_in_group = who->Int(3);
  // `[Rank r]` counts within its group, so the launcher's label is trusted first.
  const Line ranked = who && line.origin.scope.rank < 0 ? line.ForRank(who->Int(3)) : line;
  const Line quoted = who ? ranked.Quoting(line.text.substr((*who)[0].data() - line.text.data())) : ranked;

  // A rank that got a dump signal only reports its state, because another timed out.
  if (!Contains(line.text, "dump signal")) {
    Call timed_out = call;
    timed_out.state = CallState::kRaised;
    timed_out.sequence = ParseInt(sequence.Capture(line.text));
    const std::string_view operation = After(line.text, "OpType=");
    timed_out.operation = Lower(operation.substr(0, operation.find_first_of(",)")));
    if (const auto elements = NumberAfter(line.text, "NumelIn="); elements && timed_out.SizesMustAgree())
      timed_out.payload = Plural(*elements, "value");
    quoted.Emit(timed_out);
  }
  call.sequence = ParseInt(enqueued.Capture(line.text));
  if (call.sequence) quoted.Emit(call);
  ranked.Emit(EventKind::kCollectiveTimeout);
  line.Emit(EventKind::kNcclActive);
  return "watchdog";
}

}  // namespace

std::unique_ptr<Importer> MakeWatchdogImporter() {
  return MakeImporter({"[Cc]aught collective operation timeout", "[Ll]ast enqueued (?:NCCL )?work",
                       R"(Timed out waiting \d+ms for (?:recv|send))"},
                      Read);
}

}  // namespace paceline
