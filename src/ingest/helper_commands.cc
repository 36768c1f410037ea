#include "ingest/helper_commands.h"

#include <algorithm>

#include "base/text.h"

namespace paceline {
namespace {

bool IsTool(const Run& segment) {
  const Fact<Launch>* launch = segment.launch();
  return launch != nullptr && launch->source.text.starts_with('+') && launch->value.launcher == "python" &&
         !ContainsAny(Lower(launch->value.script.substr(launch->value.script.rfind('/') + 1)), {"train", "tune"}) &&
         !segment.Trains() && segment.facts.Of<Member>().empty();
}

// The same script with other options is another run of a sweep.
bool Serves(const Run& tool, const Run& job) {
  return job.launch() != nullptr && job.launch()->value.script != tool.launch()->value.script;
}

}  // namespace

void FoldHelperCommands(std::vector<Run>& segments, size_t first) {
  const auto begin = segments.begin() + static_cast<ptrdiff_t>(first);
  auto previous = segments.end();
  auto next = begin;
  for (auto segment = begin; segment != segments.end(); ++segment) {
    if (!IsTool(*segment)) {
      previous = segment;
      continue;
    }
    if (next <= segment) next = std::find_if_not(segment, segments.end(), IsTool);
    const auto job = next != segments.end() ? next : previous;
    if (job == segments.end() || !job->Trains() || !segment->Failed() || !Serves(*segment, *job)) continue;
    std::ranges::copy_if(segment->facts.Of<Event>(), std::back_inserter(job->facts.Of<Event>()),
                         [](const Fact<Event>& event) { return BearsOnEnding(event.value.kind); });
    segment->files.clear();
  }
  segments.erase(std::remove_if(begin, segments.end(), [](const Run& segment) { return segment.files.empty(); }),
                 segments.end());
}

}  // namespace paceline
