// What Python's faulthandler prints when a process crashes: the signal, then each thread's frames, innermost first.

#include <csignal>

#include "base/pattern.h"
#include "base/python_frames.h"
#include "base/signal_names.h"
#include "base/text.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr int kLongestDumpLines = 2000;
constexpr size_t kLongestFrameBytes = 300;

// It follows one process at a time, since the first crash is the one that matters.
class FaulthandlerImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override { return {"Fatal Python error: "}; }
  bool InBlock() const override { return lines_left_ > 0; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (!triggered.empty()) return Begin(line);
    --lines_left_;
    const Scope& scope = line.origin.scope;
    if (scope.host != scope_.host || scope.task != scope_.task || scope.rank != scope_.rank) return kNotMine;
    static const Pattern frame(R"re(^ *File "([^"]+)", line (\d+) in (\S+)$)re");
    if (line.text.starts_with("Current thread ")) {
      in_current_thread_ = true;
    } else if (const auto match = in_current_thread_ ? frame.Find(line.text) : std::nullopt) {
      if (!IsUsersFrame((*match)[1])) return "python";
      const std::string place = match->Text(1) + ":" + match->Text(2) + " in " + match->Text(3);
      line.Emit(Event{.kind = EventKind::kCrashed, .detail = ToUtf8(place, kLongestFrameBytes), .number = signal_});
      lines_left_ = 0;
    } else if (in_current_thread_) {
      lines_left_ = 0;
    }
    return kNotMine;
  }

 private:
  std::string_view Begin(const Line& line) {
    const std::string_view reason = After(line.text, "Fatal Python error: ");
    const int named = reason.starts_with("Floating") ? SIGFPE : SignalNumber(reason);
    // The interpreter's own fatal errors end in abort().
    const int signal = IsCrashSignal(named) ? named : SIGABRT;
    line.Emit(Event{.kind = EventKind::kCrashed, .number = signal});
    if (InBlock()) return "python";
    signal_ = signal;
    scope_ = line.origin.scope;
    lines_left_ = kLongestDumpLines;
    in_current_thread_ = false;
    return "python";
  }

  Scope scope_;
  int signal_ = 0;
  int lines_left_ = 0;
  bool in_current_thread_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeFaulthandlerImporter() { return std::make_unique<FaulthandlerImporter>(); }

}  // namespace paceline
