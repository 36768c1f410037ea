#include "ingest/trace/steps.h"

#include <algorithm>
#include <limits>

#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "model/steps.h"

namespace paceline {
namespace {

constexpr double kStubShare = 0.25;  // The profiler opens one more step as it stops.

struct Window {
  Stretch window;
  int64_t number;
};

struct Marks {
  std::vector<Span> spans;
  const Track* thread = nullptr;
};

// Of the thread that has the most.
Marks FindMarks(const TraceEvents& events, std::span<const Meaning> meanings, Role role) {
  Marks most;
  for (const Track& track : events.tracks) {
    if (track.on_device) continue;
    Marks own{.thread = &track};
    for (const Span& span : track.spans) {
      // With several optimizers, a step is one turn of the first.
      if (meanings[span.name].role != role || (!own.spans.empty() && span.start < own.spans.back().end())) continue;
      if (role != Role::kOptimizerStep || own.spans.empty() || own.spans[0].name == span.name)
        own.spans.push_back(span);
    }
    if (own.spans.size() > most.spans.size()) most = std::move(own);
  }
  return most;
}

double MedianLength(std::span<const Window> steps) {
  std::vector<double> lengths;
  for (const Window& step : steps) lengths.push_back(static_cast<double>(step.window.length()));
  return Median(lengths);
}

std::span<const Window> Typical(std::span<const Window> steps) {
  const auto length = [](const Window& step) { return static_cast<double>(step.window.length()); };
  if (steps.size() > 1 && length(steps.back()) < kStubShare * MedianLength(steps.first(steps.size() - 1)))
    steps = steps.first(steps.size() - 1);
  return steps.subspan(CountWarmUp(steps, length));
}

// A file lists one kind of event after another, so past a cut some kinds end early.
int64_t EndOfWholePart(const TraceEvents& events) {
  std::optional<int64_t> end;
  for (const Track& track : events.tracks) {
    if (events.is_cut && track.on_device) end = std::max(end.value_or(0), track.spans.back().end());
  }
  return end.value_or(std::numeric_limits<int64_t>::max());
}

StepWindows WholeTrace(const TraceEvents& events) {
  StepWindows whole{.windows = {{std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::min()}},
                    .numbers = {0}};
  Stretch& window = whole.windows[0];
  for (const Track& track : events.tracks) {
    for (const Span& span : track.spans)
      window = {std::min(window.start, span.start), std::max(window.end, span.end())};
    if (!track.on_device && (whole.thread == nullptr || track.spans.size() > whole.thread->spans.size()))
      whole.thread = &track;
  }
  window.end = std::max(window.end, window.start + 1);
  return whole;
}

}  // namespace

int StepWindows::IndexAt(int64_t moment) const {
  const auto window = std::ranges::upper_bound(windows, moment, {}, &Stretch::end);
  return window != windows.end() && window->start <= moment ? static_cast<int>(window - windows.begin()) : -1;
}

StepWindows FindSteps(const TraceEvents& events, std::span<const Meaning> meanings) {
  std::vector<Window> steps;
  Marks marks = FindMarks(events, meanings, Role::kStep);
  for (const Span& span : marks.spans)
    steps.push_back(
        {{span.start, span.end()}, ParseInt(After(events.names[span.name].text, "#")).value_or(std::ssize(steps))});
  if (steps.empty()) {
    marks = FindMarks(events, meanings, Role::kOptimizerStep);
    for (size_t i = 1; i < marks.spans.size(); ++i)
      steps.push_back({{marks.spans[i - 1].end(), marks.spans[i].end()}, std::ssize(steps)});
  }
  if (steps.empty()) {
    marks = FindMarks(events, meanings, Role::kLoader);
    for (size_t i = 1; i < marks.spans.size(); ++i)
      steps.push_back({{marks.spans[i - 1].start, marks.spans[i].start}, std::ssize(steps)});
  }
  const int64_t end = EndOfWholePart(events);
  std::erase_if(steps, [](const Window& step) { return step.window.length() <= 0; });
  while (steps.size() > 1 && steps.back().window.end > end) steps.pop_back();
  if (steps.empty()) return WholeTrace(events);

  StepWindows found{.thread = marks.thread, .are_real = true};
  for (const Window& step : Typical(steps)) {
    found.windows.push_back(step.window);
    found.numbers.push_back(step.number);
  }
  return found;
}

}  // namespace paceline
