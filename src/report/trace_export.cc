#include "report/trace_export.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace paceline {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kLinkProcess = 1;  // The viewer takes 0 for the kernel.
constexpr int kFirstRankProcess = 2;

// Whole ones, so that a phase never ends a rounding error after its step.
int64_t Microseconds(double seconds) { return std::llround(std::clamp(seconds, 0.0, 1e9) * 1e6); }

}  // namespace

void TraceExport::Append(const std::string& event) {
  text_.append(text_.size() == kStart.size() ? "\n" : ",\n").append(event);
}

void TraceExport::NameProcess(int process, const std::string& name, const std::string& thread) {
  if (!named_.insert(process).second) return;
  const auto note = [&](const char* kind, const Json& arguments) {
    Append(Json{{"ph", "M"}, {"name", kind}, {"pid", process}, {"tid", process}, {"args", arguments}}.dump());
  };
  note("process_name", {{"name", Printable(Filtered(name, filter_))}});
  note("process_sort_index", {{"sort_index", process}});
  note("thread_name", {{"name", thread}});
}

void TraceExport::AddSpan(int process, const std::string& name, double start, double end, double bytes) {
  Json event = {{"ph", "X"},
                {"name", name},
                {"pid", process},
                {"tid", process},
                {"ts", Microseconds(start)},
                {"dur", Microseconds(end) - Microseconds(start)}};
  if (bytes > 0) event["args"] = {{"bytes", bytes}};
  Append(event.dump());
}

void TraceExport::Add(const StepTimeline& step) {
  for (const Lane& lane : step.lanes) {
    const int process = kFirstRankProcess + lane.rank;
    NameProcess(process, fmt::format("rank {} on {}", lane.rank, lane.host), "training loop");
    const double end = lane.spans.back().start + lane.spans.back().seconds;
    AddSpan(process, fmt::format("step {:.0f}", step.index.value_or(0)), lane.spans[0].start, end);
    for (size_t i = 0; i < lane.spans.size(); ++i)
      AddSpan(process, NameOf(lane.spans[i].activity), lane.spans[i].start,
              i + 1 < lane.spans.size() ? lane.spans[i + 1].start : end);
    for (size_t i = 0; i < lane.buckets.size(); ++i) {
      Append(Json{{"ph", "i"},
                  {"s", "t"},
                  {"name", fmt::format("bucket {} is ready", i)},
                  {"pid", process},
                  {"tid", process},
                  {"ts", Microseconds(lane.buckets[i].start)}}
                 .dump());
    }
  }
  for (size_t i = 0; const TimelineSpan& bucket : step.transfers) {
    NameProcess(kLinkProcess, "link", "buckets, by the model");
    AddSpan(kLinkProcess, fmt::format("bucket {}", i++), bucket.start, bucket.start + bucket.seconds, bucket.bytes);
  }
}

std::string TraceExport::Finish() && { return std::move(text_) + "\n]}\n"; }

}  // namespace paceline
