// Python's tracebacks. Ranks print them into one file at once, so each writer, as the line's prefixes name it, is
// followed by itself.

#include <map>
#include <set>
#include <tuple>

#include "base/pattern.h"
#include "base/python_frames.h"
#include "base/text.h"
#include "importers/endings/exception.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr std::string_view kHead = "Traceback (most recent call last)";
constexpr std::string_view kFrameStart = "  File \"";
constexpr int kPatienceLines = 40;  // Of a writer's other output, before its traceback counts as over.
constexpr int kGoingOnLines = 100;  // More than the messages and epilogues that follow a fatal error.
constexpr size_t kMostWriters = 16384;
constexpr size_t kMostFrames = 256;

// Python writes the carets under a line one by one, so another rank's exception may land among them.
std::string WithoutCarets(std::string_view text) {
  std::string plain(text);
  if (text.starts_with('^') || Contains(text, "^:") || text.ends_with('^')) std::erase(plain, '^');
  return plain;
}

// A server answers a request that raises with an error, and takes the next.
bool HandlesRequests(std::string_view file) {
  return ContainsAny(file, {"/uvicorn/protocols/", "/starlette/middleware/", "/starlette/_utils.py", "/flask/app.py",
                            "/gradio/queueing.py", "/tornado/web.py", "/aiohttp/web_protocol.py", "/socketserver.py"});
}

struct Link {
  Exception exception;
  Traceback traceback;
  KeptLine line;
};

// How a traceback follows the last. A DataLoader, Ray and a distributed checkpoint nest the first in their message.
enum class Joint { kNone, kCausedBy, kWhileHandling, kNested };

// One traceback, or several that are chained.
struct Chain {
  Traceback traceback;
  bool is_ignored = false;
  bool in_rendezvous = false;
  int rank = -1;  // As a launcher gives it, above the traceback.
  int local_rank = -1;
  std::optional<Link> last;
  Joint joint = Joint::kNone;
};

class Writer {
 public:
  // True if the line belongs to a traceback.
  bool Read(const Line& line) {
    const bool is_mine =
        ReadRestOfMessage(line) || ReadHeading(line) || ReadHead(line) || ReadFrame(line) || ReadException(line);
    const std::string_view text = Unindented(line);
    if (!is_mine && open_ > 0 && Trim(text, " ^~").empty()) return !text.empty();
    after_frame_ = is_mine ? after_frame_ : open_ > 0 && after_frame_ && (text.empty() || text[0] == ' ');
    idle_lines_ = is_mine || StartsWithAny(text, {"\xe2\x94\x82", "\xe2\x95\xb0"}) ? 0 : idle_lines_ + 1;
    if (idle_lines_ == 0 && !is_mine) after_frame_ = true;  // Inside the box that rich draws.
    return is_mine || (open_ > 0 && after_frame_ && !text.empty());
  }

  bool IsOver() const { return idle_lines_ > kPatienceLines; }

 private:
  std::string_view Unindented(const Line& line) const { return line.text.substr(std::min(margin_, line.text.size())); }

  void Begin(const Line& line, Unwinding unwinding) {
    chain_ = {.traceback = {.unwinding = unwinding, .first_line = line.origin.line}};
    frames_.clear();
  }

  // The lines that say what the next traceback is.
  bool ReadHeading(const Line& line) {
    static const Pattern spawned(R"(^-- Process (\d+) terminated with the following error)");
    static const Pattern summarized(R"(^ +rank *: (\d+) \(local_rank)");
    const std::string_view text = Unindented(line);
    if (ContainsAny(text,
                    {"Exception ignored ", "Exception in thread ", "--- Logging error ---", "Error in atexit."}) ||
        (text.starts_with("Process ") && text.ends_with(':') && Contains(text, "-"))) {
      Begin(line, Unwinding::kPartway);
      // A pool replaces its workers, but a process that the script started may be a rank.
      chain_.is_ignored = !(text.starts_with("Process ") && Contains(text, "Process-"));
    } else if (text.starts_with("Error executing job with overrides")) {
      Begin(line, Unwinding::kToTheTop);  // Hydra leaves out the frames above the user's function.
    } else if (const auto process = text.starts_with("-- ") ? spawned.Find(text) : std::nullopt) {
      Begin(line, Unwinding::kUncaught);
      chain_.local_rank = process->Int(1);
    } else if (const auto rank = Contains(line.text, "(local_rank") ? summarized.Find(line.text) : std::nullopt) {
      summarized_rank_ = rank->Int(1);
      return false;
    } else if (StartsWithAny(Trim(text), {"During handling of the above", "The above exception was the direct"})) {
      chain_.joint = Trim(text)[0] == 'D' ? Joint::kWhileHandling : Joint::kCausedBy;
    } else {
      return false;
    }
    continues_ = true;
    open_ = 0;
    return true;
  }

  bool ReadHead(const Line& line) {
    const size_t at = line.text.find(kHead);
    if (at == std::string_view::npos) return false;
    const std::string_view before = line.text.substr(0, at);
    const bool is_nested = chain_.last && (before.ends_with("Original ") || Contains(line.text, "(RANK "));
    if (before.ends_with("traceback : ")) {
      Begin(line, Unwinding::kSummarized);
      chain_.rank = summarized_rank_;
      open_ = 0;
      margin_ = 2;
    } else if (is_nested) {
      chain_.joint = Joint::kNested;
    } else if (!continues_ && (open_ == 0 || (chain_.is_ignored && idle_lines_ > 0))) {
      Begin(line, Unwinding::kPartway);
      open_ = 0;
      margin_ = 0;
    }
    head_offset_ = at;
    if (open_++ == 0) frames_.clear();
    is_first_frame_ = true;
    after_frame_ = continues_ = false;
    return true;
  }

  bool ReadFrame(const Line& line) {
    static const Pattern plain(R"re(^ *File "([^"]+)", line (\d+)(?:, in (\S+))?$)re");
    static const Pattern rich(R"(^\xe2\x94\x82 (\S+\.py):(\d+) in (\S+))");
    // A logger may put its prefix before every line.
    if (open_ > 0 && margin_ == 0 && head_offset_ > 0 && line.text.find(kFrameStart) == head_offset_) {
      margin_ = head_offset_;
      const std::string_view prefix = line.text.substr(0, margin_);
      chain_.is_ignored |= prefix.starts_with('W') || ContainsAny(prefix, {"WARN", "INFO", "DEBUG"});
    }
    const std::string_view text = Unindented(line);
    const auto match = Contains(text, "File \"") ? plain.Find(text) : open_ > 0 ? rich.Find(text) : std::nullopt;
    if (!match) return false;
    const std::string_view function = (*match)[3];
    if (open_ == 0) {
      // A paste may lack the head, and a syntax error has none.
      if (chain_.last && chain_.last->exception.type == "RayTaskError") {
        chain_.joint = Joint::kNested;
      } else if (!continues_) {
        Begin(line, Unwinding::kPartway);
      }
      open_ = 1;
      is_first_frame_ = true;
      continues_ = false;
    }
    std::string file((*match)[1]);
    std::ranges::replace(file, '\\', '/');
    Traceback& traceback = chain_.traceback;
    if (std::exchange(is_first_frame_, false) && IsOneOf(function, {"<module>", "_run_module_as_main", ""})) {
      // torch's own hook for uncaught exceptions writes the rank before each line.
      const bool is_hooked = line.origin.scope.rank >= 0 && Contains(line.origin.text, "]:   File");
      traceback.unwinding = std::max(traceback.unwinding, is_hooked ? Unwinding::kUncaught : Unwinding::kToTheTop);
    }
    chain_.is_ignored |= traceback.unwinding < Unwinding::kToTheTop && HandlesRequests(file);
    chain_.in_rendezvous |= Contains(file, "torch/distributed/") && Contains(file, "rendezvous");
    const std::string frame =
        match->Text(1) + ":" + match->Text(2) + (function.empty() ? "" : " in " + std::string(function));
    // Where ranks print one traceback at once, a frame that comes again lies further out than the last new one.
    const bool is_new = frames_.size() < kMostFrames && frames_.insert(frame).second;
    if (IsUsersFrame(file) && !ContainsAny(file, {"/torch/", "/Lib/"}) && (is_new || open_ == 1)) {
      traceback.frame = ToUtf8(frame, kLongestFrameBytes);
      traceback.frame_source = line.sink->SourceOf(line.origin.line, line.origin.text);
    }
    after_frame_ = true;
    return true;
  }

  bool ReadException(const Line& line) {
    const std::string_view text = Unindented(line);
    if (text.empty() || text[0] == ' ') return false;
    const std::optional<Exception> exception =
        ParseException(open_ > 0 ? WithoutCarets(text) : std::string(text), open_ > 0 && after_frame_);
    if (!exception) return false;
    if (open_ == 0) {
      if (chain_.last && idle_lines_ < kMessageLines) return true;  // Part of the last one's message.
      if (!continues_) Begin(line, line.origin.scope.rank >= 0 ? Unwinding::kPartway : Unwinding::kNotShown);
    }
    open_ = std::max(0, open_ - 1);
    after_frame_ = continues_ = false;
    if (IsWrapper(*exception)) return true;
    // wandb logs the errors of its own threads.
    chain_.is_ignored |= text.starts_with("wandb.sdk.") && chain_.traceback.unwinding < Unwinding::kToTheTop;
    Emit(line.ForRank(chain_.rank), *exception);
    if (exception->message.empty() || text.ends_with(':')) message_lead_ = text.ends_with(':') ? "" : ":";
    return true;
  }

  // A message may go on after a colon, NCCL's some lines down. Unbuffered output may also break the line after the
  // class.
  bool ReadRestOfMessage(const Line& line) {
    const std::optional<std::string_view> lead = std::exchange(message_lead_, std::nullopt);
    const std::string_view text = Trim(Unindented(line));
    if (!chain_.last || chain_.is_ignored) return false;
    if (text == "Last error:") message_lead_ = "";
    if (!lead || !text.starts_with(*lead) || Trim(text, ": ^=").empty() || text.starts_with("File ") ||
        Contains(text, kHead) || ParseException(text, false))
      return message_lead_.has_value();
    Link link = *chain_.last;
    std::string& message = link.exception.message;
    message += (message.empty()          ? ""
                : message.ends_with(':') ? " "
                                         : ": ") +
               ToUtf8(WithoutCarets(Trim(text, ": ")), kLongestFrameBytes);
    link.traceback.replaced_line = 0;
    EmitException(*link.line, link.exception, link.traceback, chain_.local_rank);
    return true;
  }

  void Emit(const Line& line, const Exception& exception) {
    const bool is_socket_error = StartsWithAny(exception.type, {"socket.", "TimeoutError", "ConnectionRefused"});
    Link link{exception, chain_.traceback, KeptLine(line)};
    link.traceback.origin = chain_.in_rendezvous && is_socket_error ? ExceptionOrigin::kBackend : OriginOf(exception);
    const Joint joint = std::exchange(chain_.joint, Joint::kNone);
    if (chain_.last && joint != Joint::kNone) link = Join(*chain_.last, joint, std::move(link));
    chain_.is_ignored ? line.Emit(EventKind::kIgnoredException)
                      : EmitException(*link.line, link.exception, link.traceback, chain_.local_rank);
    chain_.last = std::move(link);
  }

  // What the chain comes to once `next` follows `last`.
  Link Join(const Link& last, Joint joint, Link next) const {
    const Traceback& before = last.traceback;
    const bool cleanup_failed = joint == Joint::kWhileHandling && next.traceback.origin != ExceptionOrigin::kScript &&
                                before.origin == ExceptionOrigin::kScript && !before.frame.empty() &&
                                !chain_.in_rendezvous;
    if (cleanup_failed) {
      Link kept = last;
      kept.traceback.unwinding = next.traceback.unwinding;
      return kept;
    }
    next.traceback.replaced_line = (*last.line).origin.line;
    if (before.origin == ExceptionOrigin::kBackend) next.traceback.origin = before.origin;
    if (joint != Joint::kNested && last.exception.Describe() != next.exception.Describe())
      next.traceback.cause = before.cause.empty() ? last.exception.Describe() : before.cause;
    return next;
  }

  static constexpr size_t kLongestFrameBytes = 300;
  static constexpr int kMessageLines = 2;

  Chain chain_;
  int open_ = 0;  // Heads that no exception has closed yet.
  std::set<std::string> frames_;
  size_t head_offset_ = 0;
  size_t margin_ = 0;
  int idle_lines_ = 0;
  int summarized_rank_ = -1;
  bool continues_ = false;  // The next head belongs to `chain_`.
  bool is_first_frame_ = false;
  bool after_frame_ = false;
  std::optional<std::string_view> message_lead_;  // The next line goes on with the message if it begins so.
};

class TracebackImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(Traceback \(most recent call last\)|^ *File "[^"]+", line \d+(?:,|$))",
            R"(^[\w.]*[a-zS](?:Error|Exception)(?::|$)|^Exception: |^KeyboardInterrupt$)",
            R"(Exception (?:ignored|in thread) |--- Logging error|Error in atexit\.|^Process [\w-]+-[\d:]+:$)",
            R"(^Error executing job with overrides|^-- Process \d|^ +rank *: \d+ \(local_rank)",
            // These have no traceback, but here too it matters whether the output goes on.
            R"( CANCELLED AT |\.py: error: |python[\d.]*: (?:can't open file|No module named))", "CUDA out of memory"};
  }

  bool InBlock() const override { return other_lines_ < kGoingOnLines; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    const Scope& scope = line.origin.scope;
    const Key key(scope.host, scope.pid, scope.task, scope.rank);
    auto writer = writers_.find(key);
    if (writer == writers_.end() && !triggered.empty() && writers_.size() < kMostWriters)
      writer = writers_.try_emplace(key).first;
    if (writer == writers_.end() && !triggered.empty())
      line.limits->Note("", kMostWriters, "processes in the middle of a traceback");
    const bool is_mine = writer != writers_.end() && writer->second.Read(line);
    if (writer != writers_.end() && writer->second.IsOver()) writers_.erase(writer);
    if (is_mine || !triggered.empty()) {
      other_lines_ = 0;
    } else if (IsOrdinary(line.text) && ++other_lines_ == kGoingOnLines) {
      line.Emit(Event{.kind = EventKind::kOutputGoesOn, .number = ++long_outputs_});
      writers_.clear();
    }
    return is_mine ? "python" : kNotMine;
  }

 private:
  using Key = std::tuple<std::string, int, int, int>;

  // Not what a dying job prints: stack dumps, NCCL's aborts and wandb's upload.
  static bool IsOrdinary(std::string_view text) {
    return !text.empty() && !IsSpace(text[0]) && text[0] != '^' &&
           !StartsWithAny(text, {"frame #", "wandb:", "NCCL ", "Thread 0x"});
  }

  std::map<Key, Writer> writers_;
  int other_lines_ = kGoingOnLines;
  int long_outputs_ = 0;
};

}  // namespace

std::unique_ptr<Importer> MakeTracebackImporter() { return std::make_unique<TracebackImporter>(); }

}  // namespace paceline
