#include "analysis/ending/timeline.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace paceline {
namespace {

// Slurm and torchrun's summary give whole seconds, and the fraction in torch's C++ log is from another clock.
constexpr double kClockSlackSeconds = 2;

}  // namespace

Timeline::Timeline(const Facts& facts) {
  std::map<std::string_view, Marks> files;
  for (const Fact<Event>& event : facts.Of<Event>()) {
    if (BearsOnEnding(event.value.kind)) files[event.source.file].push_back(&event);
  }
  for (auto& [file, marks] : files) {
    std::ranges::stable_sort(marks, {}, [](Mark mark) { return mark->source.line; });
    std::optional<double> time;
    for (const Mark mark : marks)
      bounds_[mark].earliest = time = mark->value.time_seconds ? mark->value.time_seconds : time;
    time.reset();
    for (auto mark = marks.rbegin(); mark != marks.rend(); ++mark) {
      Bounds& bounds = bounds_[*mark];
      bounds.latest = time = (*mark)->value.time_seconds ? (*mark)->value.time_seconds : time;
      // The clock runs backward where one host's log was pasted below another's.
      if (bounds.latest && bounds.earliest > bounds.latest) bounds.earliest.reset();
    }
  }
}

bool Timeline::Precedes(Mark a, Mark b) const {
  const Bounds& first = bounds_.at(a);
  const Bounds& second = bounds_.at(b);
  const auto ends_before = [](const Bounds& one, const Bounds& other) {
    return one.latest && other.earliest && *one.latest + kClockSlackSeconds < *other.earliest;
  };
  if (ends_before(first, second) || ends_before(second, first)) return ends_before(first, second);
  if (a->source.file == b->source.file) return a->source.line < b->source.line;
  return first.latest && second.latest && *first.latest < *second.latest;
}

bool Timeline::AnyPrecedes(const Marks& marks, Mark b) const {
  return std::ranges::any_of(marks, [&](Mark a) { return a != nullptr && Precedes(a, b); });
}

Mark Timeline::Earliest(const Marks& marks) const {
  Mark earliest = nullptr;
  for (const Mark mark : marks) {
    if (mark != nullptr && (earliest == nullptr || Precedes(mark, earliest))) earliest = mark;
  }
  return earliest;
}

}  // namespace paceline
