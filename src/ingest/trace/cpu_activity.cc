#include "ingest/trace/cpu_activity.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/interning.h"
#include "base/text.h"

// Each thread is swept in the order of time, with one stack of operators and one of Python frames: the two do not nest
// in each other. A moment belongs to the innermost operator, or with none to the innermost frame of the user's own.

namespace paceline {
namespace {

constexpr int64_t kRefillNanoseconds = 1'000'000;  // An idle GPU is put down to a sync for this long after it.
constexpr uint32_t kNobody = std::numeric_limits<uint32_t>::max();

bool IsFrame(Role role) {
  return role == Role::kUsersFrame || role == Role::kLibraryFrame || role == Role::kEngineFrame;
}
bool IsAnnotation(Role role) { return role <= Role::kAnnotation; }

// `train.py: main` for `train.py(12): main`, since lines move between two versions of a script.
std::string_view FunctionOfFrame(std::string_view frame) {
  return Intern(std::string(Before(frame, "(")) + ": " + std::string(After(frame, "): ")));
}

class ThreadWalk {
 public:
  ThreadWalk(const TraceEvents& events, std::span<const Meaning> meanings, const StepWindows& steps, NameTotals& totals,
             CpuActivity& out)
      : events_(events),
        meanings_(meanings),
        steps_(steps),
        totals_(totals),
        out_(out),
        lines_(events.payloads.size()),
        frame_totals_(meanings.size(), kNobody) {
    for (size_t i = 0; i < lines_.size(); ++i)
      lines_[i] = events.payloads[i].line.empty() ? "" : Intern(ToUtf8(events.payloads[i].line));
  }

  void Walk(const Track& track) {
    is_main_ = &track == steps_.thread;
    now_ = track.spans.front().start;
    for (const Span& span : track.spans) {
      AdvanceTo(span.start);
      IsFrame(meanings_[span.name].role) ? OpenFrame(span) : OpenOperator(span);
    }
    AdvanceTo(std::numeric_limits<int64_t>::max());
  }

 private:
  // What an operator hands down to those inside it.
  struct Scope {
    int64_t end = 0;
    uint32_t total = kNobody;
    uint32_t call = 0;
    std::string_view name;
    std::string_view line;
    Part phase = Part::kForward;
    bool is_annotation = true;
    bool in_loader = false;
    bool in_accumulate = false;
    bool in_norm = false;
  };
  struct Frame {
    int64_t end = 0;
    uint32_t total = kNobody;
    std::string_view line;
  };

  uint32_t Owner() const {
    const bool in_operator = !scopes_.empty() && (!scopes_.back().is_annotation || scopes_.back().in_loader);
    if (in_operator) return scopes_.back().total;
    if (!is_main_) return kNobody;  // Other threads wait in Python for most of their lives.
    return !frames_.empty() ? frames_.back().total : !scopes_.empty() ? scopes_.back().total : kNobody;
  }

  void AdvanceTo(int64_t moment) {
    while (true) {
      while (!scopes_.empty() && scopes_.back().end <= now_) scopes_.pop_back();
      while (!frames_.empty() && frames_.back().end <= now_) frames_.pop_back();
      if (now_ >= moment) return;
      int64_t next = moment;
      if (!scopes_.empty()) next = std::min(next, scopes_.back().end);
      if (!frames_.empty()) next = std::min(next, frames_.back().end);
      if (const uint32_t owner = Owner(); owner != kNobody) totals_.Add(owner, steps_.IndexAt(now_), next - now_, 0);
      now_ = next;
    }
  }

  void OpenFrame(const Span& span) {
    const Meaning& meaning = meanings_[span.name];
    Frame frame = frames_.empty() ? Frame() : frames_.back();
    frame.end = span.end();
    if (meaning.role == Role::kEngineFrame) frame.total = kNobody;
    if (meaning.role == Role::kUsersFrame) {
      uint32_t& total = frame_totals_[span.name];
      if (total == kNobody) total = totals_.Find(WorkKind::kPython, FunctionOfFrame(meaning.name), meaning.name);
      frame.total = total;
      frame.line = meaning.name;
      // The loop's own function began before the steps did.
      if (is_main_)
        totals_.Add(
            total,
            span.start < steps_.windows[0].start && span.end() > steps_.windows[0].end ? 0 : steps_.IndexAt(span.start),
            0, 1);
    }
    frames_.push_back(frame);
  }

  void OpenOperator(const Span& span) {
    const Meaning& meaning = meanings_[span.name];
    const bool is_runtime = meaning.role == Role::kRuntime || meaning.role == Role::kSync;
    const Scope outer = scopes_.empty() ? Scope() : scopes_.back();
    Scope scope = outer;
    scope.end = span.end();
    scope.name = meaning.name;
    scope.is_annotation = IsAnnotation(meaning.role);
    if (!frames_.empty()) scope.line = frames_.back().line;
    if (!is_runtime && !lines_[span.link].empty()) scope.line = lines_[span.link];

    const int step = steps_.IndexAt(span.start);
    const bool is_repeat = outer.name.data() == meaning.name.data();  // One operator, under two of its names.
    if (meaning.role == Role::kStep || meaning.role == Role::kCpuCollective) {
      scope.total = kNobody;
    } else if (!outer.in_loader) {
      scope.total = totals_.Find(meaning.kind, meaning.name, scope.line);
      totals_.Add(scope.total, step, 0, !is_repeat);
    }
    if (!scope.is_annotation && meaning.role != Role::kCpuCollective) out_.operators.Add(span.start, span.end());
    if (meaning.is_sync_batch_norm && !std::exchange(scope.in_norm, true)) {
      out_.sync_batch_norm.Add(span.start, span.end());
      out_.norm_calls += step >= 0;
    }
    Note(span, step, is_repeat, scope);
    if (is_runtime && span.link != 0)
      out_.launches.push_back({span.link, scope.call, {span.start, span.end()}, scope.line, scope.phase});
    scopes_.push_back(scope);
  }

  void Note(const Span& span, int step, bool is_repeat, Scope& scope) {
    const Meaning& meaning = meanings_[span.name];
    const double counts = step >= 0 && !is_repeat ? 1 : 0;
    switch (meaning.role) {
      case Role::kLoader:
        scope.in_loader = is_main_;
        if (is_main_) out_.loader.Add(span.start, span.end());
        break;
      case Role::kOptimizerStep:
        if (scope.phase != Part::kOptimizer) out_.updates += counts;
        [[fallthrough]];
      case Role::kZeroGrad:
        scope.phase = Part::kOptimizer;
        out_.optimizer.Add(span.start, span.end());
        break;
      case Role::kDdpForward:
        scope.phase = Part::kForward;  // Lightning runs it inside the optimizer's step.
        out_.ddp_forwards.push_back(span.start);
        break;
      case Role::kAccumulateGrad:
        scope.in_accumulate = true;
        out_.gradients += counts;
        if (step >= 0) out_.gradient_bytes += events_.payloads[span.link].bytes;
        [[fallthrough]];
      case Role::kBackwardNode:
        scope.phase = Part::kBackward;
        out_.backward.Add(span.start, span.end());
        out_.backward_nodes += counts;
        break;
      case Role::kMathOperator: NoteMath(span, step, scope); break;
      case Role::kCollectiveCall:
      case Role::kCpuCollective: NoteCollective(span, scope); break;
      case Role::kSync:
        out_.syncs.Add(span.start, span.end());
        out_.after_syncs.Add(span.start, span.end() + kRefillNanoseconds);
        break;
      default: break;
    }
  }

  void NoteMath(const Span& span, int step, const Scope& scope) {
    out_.math.Add(span.start, span.end());
    if (step < 0 || scope.in_loader) return;
    if (scope.phase == Part::kBackward && scope.name == "aten::isnan") ++out_.nan_checks;
    if (is_main_ && out_.first_shapes[step].empty()) out_.first_shapes[step] = events_.payloads[span.link].shape;
  }

  void NoteCollective(const Span& span, Scope& scope) {
    const std::string_view operation = OperationIn(After(scope.name, ":"));
    if (scope.in_accumulate && operation == "all_reduce") out_.ddp_exchanges.push_back(span.start);
    if (scope.name.starts_with("c10d::")) return;
    const bool runs_here = meanings_[span.name].role == Role::kCpuCollective;
    out_.calls.push_back({{span.start, span.end()}, operation, &events_.payloads[span.link], runs_here});
    scope.call = out_.calls.size();
    if (runs_here) out_.collectives.Add(span.start, span.end());
  }

  const TraceEvents& events_;
  std::span<const Meaning> meanings_;
  const StepWindows& steps_;
  NameTotals& totals_;
  CpuActivity& out_;
  std::vector<std::string_view> lines_;  // By payload.
  std::vector<uint32_t> frame_totals_;   // By name.
  std::vector<Scope> scopes_;
  std::vector<Frame> frames_;
  int64_t now_ = 0;
  bool is_main_ = false;
};

}  // namespace

CpuActivity WalkThreads(const TraceEvents& events, std::span<const Meaning> meanings, const StepWindows& steps,
                        NameTotals& totals) {
  CpuActivity activity{.first_shapes = std::vector<std::string_view>(steps.windows.size())};
  ThreadWalk walk(events, meanings, steps, totals, activity);
  for (const Track& track : events.tracks) {
    if (!track.on_device) walk.Walk(track);
  }
  for (Intervals* intervals :
       {&activity.loader, &activity.backward, &activity.optimizer, &activity.math, &activity.operators,
        &activity.collectives, &activity.syncs, &activity.after_syncs, &activity.sync_batch_norm}) {
    intervals->Close();
  }
  std::ranges::stable_sort(activity.launches, {}, &DeviceLaunch::link);
  std::ranges::sort(activity.ddp_forwards);
  return activity;
}

}  // namespace paceline
