#include "report/words.h"

namespace paceline {

std::string_view NameOf(Confidence confidence) {
  return std::array{"cause", "suspect", "harmless"}[static_cast<size_t>(confidence)];
}

std::string_view NameOf(Verdict verdict) {
  return std::array{"problem", "healthy", "undecided"}[static_cast<size_t>(verdict)];
}

std::string_view NameOf(FindingKind kind) { return std::array{"stops", "slows", "symptom"}[static_cast<size_t>(kind)]; }

std::string_view NameOf(Ending ending) {
  return std::array{"unknown", "running", "finished", "failed", "killed"}[static_cast<size_t>(ending)];
}

std::string_view NameOf(Gauge gauge) {
  return std::array{"printed", "timers",  "timestamps", "bar-clock", "bar-rate",
                    "eta",     "summary", "stated",     "profile",   "derived"}[static_cast<size_t>(gauge)];
}

std::string_view Describe(Gauge gauge) {
  return std::array{"the loop's own figure", "the timers",    "the timestamps",      "the bar's clock",
                    "the bar's rate",        "the ETA",       "the closing summary", "what was stated",
                    "the profile",           "the throughput"}[static_cast<size_t>(gauge)];
}

std::string_view HeadingOf(FindingKind kind) {
  return std::array{"It does not start, or it stops", "It runs, but slowly",
                    "A measured symptom whose cause is open"}[static_cast<size_t>(kind)];
}

std::string_view NameOf(GateResult result) {
  return std::array{"passed", "undecided", "regression", "failed-run", "incomparable"}[static_cast<size_t>(result)];
}

}  // namespace paceline
