#include "ingest/recorded_lives.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>

#include "recording/writer_lock.h"

namespace paceline {
namespace {

// A process that is stopped, or whose host is cut off, writes no status. Its file was written by this host's clock.
double SecondsSinceWritten(const std::string& path) {
  std::error_code error;
  const auto written = std::filesystem::last_write_time(path, error);
  const std::chrono::duration<double> silence = std::filesystem::file_time_type::clock::now() - written;
  return error ? 0 : std::max(0.0, silence.count());
}

}  // namespace

void MarkRecordedLives(std::vector<Run>& runs) {
  std::map<std::pair<std::string, int>, Source> attempts;  // By launch and number.
  for (const Run& run : runs) {
    for (const auto* later : run.facts.All({EventKind::kLaterAttempt}))
      attempts[{later->value.subject, later->value.number}] = later->source;
  }
  for (Run& run : runs) {
    const Fact<Event>* own = run.facts.Find(EventKind::kLaterAttempt);
    const int attempt = own == nullptr ? 1 : own->value.number;
    std::optional<Fact<Event>> restart;
    std::optional<Fact<Event>> life;
    for (const Fact<Recording>& recording : run.facts.Of<Recording>()) {
      const std::string& launch = recording.value.launch;
      const auto next = attempts.upper_bound({launch, attempt});
      if (!restart && next != attempts.end() && next->first.first == launch)
        restart = {{.kind = EventKind::kRestarted, .subject = launch}, {}, Basis::kMeasured, next->second};
      if (!life && HasLiveWriter(recording.source.file))
        life = {{EventKind::kStillRunning}, {}, Basis::kMeasured, recording.source};
    }
    if (restart) run.facts.Of<Event>().push_back(*restart);
    if (!life) continue;
    run.facts.Of<Event>().push_back(*life);
    for (Fact<Recording>& recording : run.facts.Of<Recording>())
      recording.value.idle_seconds += SecondsSinceWritten(recording.source.file);
  }
}

}  // namespace paceline
