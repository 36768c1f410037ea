#include "importers/job/recorded_end.h"

#include <csignal>

#include "base/python_frames.h"
#include "base/signal_names.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/endings/exception.h"
#include "importers/endings/rules.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

Line WithScope(Line line, const Scope& scope) {
  line.origin.scope = scope;
  return line;
}

}  // namespace

void RecordedEnd::AddStep() { seconds_after_step_.reset(); }

void RecordedEnd::AddTime(double seconds) {
  seconds_after_step_ = seconds_after_step_ ? *seconds_after_step_ + seconds : 0;
}

void RecordedEnd::AddErrorNote(const Line& line, std::string_view key, std::string_view value) {
  error_.Add(key, value);
  if (key == "exception") error_line_ = KeptLine(line);
}

void RecordedEnd::SetEnd(const Line& line, const Record& record) {
  end_line_ = KeptLine(line);
  end_ = record;
}

void RecordedEnd::Emit(const Line& last_step) const {
  const Scope& scope = last_step.origin.scope;
  if (seconds_after_step_ > 0)
    last_step.Emit(Event{.kind = EventKind::kStepsStopped, .number = ToInt(*seconds_after_step_)});
  const std::string_view reason = end_.Text("reason");
  // What a rank raises once the job is told to end follows from that.
  const bool is_late = !reason.empty() && error_.Text("time").substr(0, end_.Text("time").size()) >= end_.Text("time");
  const bool has_error = !error_line_.empty() && !is_late && end_.Find("status") != 0;
  if (has_error) EmitError(scope);
  if (end_line_.empty()) return;
  const Line line = WithScope(*end_line_, scope);
  if (reason.empty()) return EmitStatus(line);
  const Line of_job = WithScope(line, {});
  if (reason == "steps") return of_job.Emit(EventKind::kExitedWell);
  of_job.Emit(Event{.kind = reason == "hang" ? EventKind::kEndedForHang : EventKind::kSignalled,
                    .number = SignalNumber(reason),
                    .time_seconds = FindTimeOfYear(end_.Text("time"))});
}

void RecordedEnd::EmitError(const Scope& scope) const {
  const Line line = WithScope(*error_line_, scope);
  const std::optional<Exception> parsed = ParseException(error_.Text("exception"), true);
  const Exception exception = parsed.value_or(
      Exception{ToUtf8(Before(error_.Text("exception"), ":")), ToUtf8(Trim(After(error_.Text("exception"), ":")))});
  Traceback traceback{.unwinding = Unwinding::kUncaught,
                      .first_line = line.origin.line,
                      .time_seconds = FindTimeOfYear(error_.Text("time"))};
  for (const std::string_view frame : Split(error_.Text("stack"), "\n")) {
    if (traceback.frame.empty() && IsUsersFrame(frame)) traceback.frame = ToUtf8(frame);
  }
  EmitException(line, exception, std::move(traceback));
}

void RecordedEnd::EmitStatus(const Line& line) const {
  const int status = end_.Whole("status");
  const std::optional<double> command_status = end_.Find("command_status");
  // A launcher sends SIGTERM when a rank has failed, and that rank may have left no recording.
  const bool by_launcher = status == -SIGTERM && command_status != status;
  if (status != 0 && !by_launcher)
    line.Emit(Event{.kind = end_.Find("first") ? EventKind::kRankExited : EventKind::kPeerExited, .number = status});
  if (command_status) EmitCommandExit(WithScope(line, {}), end_.Whole("command_status"));
  if (status == 0 && (command_status ? *command_status == 0 : end_.Find("status").has_value()))
    line.Emit(EventKind::kExitedWell);
}

}  // namespace paceline
