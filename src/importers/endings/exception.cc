// What the last line of a traceback says.

#include "importers/endings/exception.h"

#include <algorithm>
#include <csignal>

#include "base/pattern.h"
#include "base/signal_names.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/endings/rules.h"

namespace paceline {
namespace {

constexpr size_t kLongestMessageBytes = 300;

// `Empty` alone could be any word, but `queue.Empty` and `InvalidToken` are classes.
bool LooksLikeClass(std::string_view module, std::string_view name) {
  if (!module.empty()) return IsUpper(name[0]) || ContainsAny(name, {"error", "timeout"});
  return IsUpper(name[0]) && std::ranges::count_if(name, IsUpper) > 1 && name.size() > 1 && !IsUpper(name[1]) &&
         !Contains(name, "_");
}

// The exceptions of launchers that start ranks or other launchers. True if this is one.
bool EmitExit(const Line& line, const Exception& exception) {
  static const Pattern spawned(R"(^process (\d+) terminated with (?:signal (\w+)|exit code (\d+)))");
  static const Pattern command(R"((?:returned non-zero exit status (\d+)|died with <Signals\.(\w+))[^']*$)");
  if (const auto match = spawned.Find(exception.message)) {
    const int status = (*match)[2].empty() ? match->Int(3) : -SignalNumber((*match)[2]);
    line.Emit(Event{.kind = EventKind::kRankExited, .number = status, .expected = match->Int(1)});
    return true;
  }
  const bool ran_job = exception.type == "CalledProcessError" && !Contains(line.text, "'pip'") &&
                       ContainsAny(Before(line.text, ","), {"python", "torchrun", "deepspeed", "accelerate"});
  const auto match = ran_job ? command.Find(line.text) : std::nullopt;
  if (match)
    EmitCommandExit(line.Quoting((*match)[0]), (*match)[1].empty() ? -SignalNumber((*match)[2]) : match->Int(1));
  return match.has_value();
}

std::optional<Event> AsSignal(const Exception& exception) {
  Event event{.kind = EventKind::kSignalled};
  if (exception.type == "KeyboardInterrupt") event.number = SIGINT;
  if (exception.type == "SIGTERMException") event.number = SIGTERM;
  if (exception.type == "SignalException")
    event.number = ParseInt(After(exception.message, "got signal: ")).value_or(SIGTERM);
  if (exception.message.starts_with("DataLoader worker")) {
    event.subject = "a DataLoader worker";
    event.number = SignalNumber(After(exception.message, "killed by signal: "));
  }
  return event.number > 0 && !IsCrashSignal(event.number) ? std::optional(event) : std::nullopt;
}

}  // namespace

std::optional<Exception> ParseException(std::string_view text, bool ends_frames) {
  // Ray puts the class that it passes on in brackets.
  static const Pattern form(R"(^((?:[A-Za-z_][\w<>]*\.)*)([A-Za-z_]\w*)(?:\(\w+\))?(?::|$))");
  const auto match = form.Find(text);
  if (!match) return std::nullopt;
  std::string_view name = (*match)[2];
  const bool is_plain = IsUpper(name[0]) &&
                        (name.ends_with("Error") || name.ends_with("Exception") || name == "KeyboardInterrupt") &&
                        (name != "Error" || !(*match)[1].empty());
  if (!is_plain && !(ends_frames && LooksLikeClass((*match)[1], name))) return std::nullopt;
  // Ranks that write at once give `KeyErrorKeyError: : 'x'`.
  if (const size_t end = name.find("Error");
      end != std::string_view::npos && name.substr(end + 5).starts_with(name.substr(0, end + 5)))
    name = name.substr(0, end + 5);
  std::string_view message = match->rest;
  message.remove_prefix(std::min(message.find_first_not_of(": "), message.size()));
  const bool needs_module = !IsUpper(name[0]) || name == "Error";
  return Exception{(needs_module ? match->Text(1) : "") + std::string(name), ToUtf8(message, kLongestMessageBytes)};
}

ExceptionOrigin OriginOf(const Exception& exception) {
  static const Pattern backend(
      R"(NCCL (?:[Ee]rror|communicator)|nccl[A-Z]\w+Error|ncclUniqueId|[Ww]atchdog|gloo/transport|Gloo connect)"
      R"(|onitoredBarrier|Socket Timeout|store based barrier|^(?:Connection re|Broken pipe|connect\(\) timed|Stop_waiting))");
  const auto& [type, message] = exception;
  if (ContainsAny(message, {"built without", "not supported"}) && !Contains(message, "Address family"))
    return ExceptionOrigin::kScript;
  if (StartsWithAny(type, {"DistBackendError", "DistNetworkError", "DistStoreError", "Rendezvous", "IoException"}) ||
      (type == "RuntimeError" && backend.Matches(message)))
    return ExceptionOrigin::kBackend;
  const bool lost_helper = IsOneOf(type, {"ConnectionResetError", "BrokenPipeError", "BrokenProcessPool",
                                          "ActorDiedError", "RayActorError"}) ||
                           (type == "EOFError" && message.empty()) ||
                           ContainsAny(message, {") exited unexpectedly", "Pin memory thread exited"});
  return lost_helper ? ExceptionOrigin::kHelperProcess : ExceptionOrigin::kScript;
}

bool IsWrapper(const Exception& exception) {
  return IsOneOf(exception.type, {"ProcessRaisedException", "RemoteTraceback", "_RemoteTraceback", "SystemExit"});
}

void EmitException(const Line& line, const Exception& exception, Traceback traceback, int local_rank) {
  if (exception.type == "ChildFailedError") return line.Emit(EventKind::kLauncherGaveUp);
  if (EmitExit(line, exception)) return;
  if (const std::optional<Event> signal = AsSignal(exception)) return line.Emit(*signal);
  if (traceback.origin == ExceptionOrigin::kScript) traceback.origin = OriginOf(exception);
  line.Emit(Event{.kind = EventKind::kException,
                  .subject = exception.type,
                  .detail = exception.message,
                  .number = static_cast<int>(traceback.unwinding),
                  .expected = local_rank,
                  .time_seconds = traceback.time_seconds,
                  .traceback = std::make_shared<const Traceback>(std::move(traceback))});
}

}  // namespace paceline
