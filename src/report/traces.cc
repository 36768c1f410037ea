#include "report/traces.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kMostRanks = 16;
constexpr size_t kMostChanges = 10;
constexpr double kVisibleShare = 0.002;               // Of a step.
constexpr std::string_view kLetters = "fbo#cccd...";  // By part.

std::string Milliseconds(double seconds) {
  return fmt::format("{:.{}f}", seconds * 1000, seconds < 0.01 ? 2 : seconds < 0.1 ? 1 : 0);
}
std::string Signed(double seconds) { return (seconds < 0 ? "-" : "+") + Milliseconds(std::abs(seconds)); }

std::string DescribeCalls(const WorkChange& change) {
  const std::string before = FormatCalls(change.calls[0]);
  const std::string after = FormatCalls(change.calls[1]);
  if (change.IsNew() || change.IsGone()) return change.IsNew() ? "NEW, " + after : "GONE, " + before;
  return before == after ? after : fmt::format("{} to {}", Before(before, " "), after);
}

void WriteIdleReasons(const RankSummary& rank, Page& page) {
  std::vector<std::string> reasons;
  for (const Part part : {Part::kAfterSync, Part::kLaunching, Part::kOther})
    reasons.push_back(fmt::format("{} {}", Milliseconds(rank.trace->mean[part]),
                                  part == Part::kAfterSync ? "after syncs" : Describe(part)));
  page.Paragraph(fmt::format("Rank {}'s GPU idles while its CPU is: {}.", rank.rank, Join(reasons, ", ")), 2,
                 Style::kDim);
}

void WriteTimelines(const std::vector<const RankSummary*>& ranks, Page& page) {
  page.Section(ranks[0]->trace->has_steps ? "A typical step" : "The whole trace");
  std::vector<std::string> strips;
  for (const RankSummary* rank : ranks) {
    std::string strip;
    for (const Part part : rank->trace->timeline) strip += kLetters[static_cast<size_t>(part)];
    strips.push_back(fmt::format("{:<5} {}", rank->rank, strip));
  }
  page.Listing(strips, 2);
  page.Paragraph("d data, f forward, b backward, o optimizer, # collective, c copy, . idle", 2, Style::kDim);
}

}  // namespace

void WriteTracedRanks(const RunSummary& run, Page& page) {
  std::vector<const RankSummary*> ranks;
  for (const RankSummary& rank : run.ranks) {
    if (rank.trace) ranks.push_back(&rank);
  }
  if (ranks.empty()) return;
  const size_t hidden = ranks.size() - std::min(ranks.size(), kMostRanks);
  ranks.resize(ranks.size() - hidden);
  const Trace& first = *ranks[0]->trace;
  Rows rows = {{"rank", first.has_steps ? "step" : "all", "compute", "comm.", "copies", "data",
                first.gpu ? "idle" : "rest", "hidden comm.", run.matched ? "waiting" : ""}};
  for (const RankSummary* rank : ranks) {
    const StepTimes& mean = rank->trace->mean;
    std::vector<std::string>& row = rows.emplace_back(std::vector{std::to_string(rank->rank)});
    for (const double seconds : {mean.duration, mean.Compute(), mean[Part::kCommunication], mean.Copies(),
                                 mean[Part::kData], mean.Idle(), mean.hidden_communication})
      row.push_back(Milliseconds(seconds));
    row.push_back(rank->waiting_seconds ? Milliseconds(*rank->waiting_seconds) : "");
  }
  page.Section(first.gpu ? "Where the GPU's time goes" : "Where the CPU's time goes", "milliseconds");
  page.Table(std::move(rows), 1);
  if (hidden > 0) page.Paragraph(fmt::format("and {} more, in --json", hidden), 2, Style::kDim);
  if (first.gpu) WriteIdleReasons(*ranks[0], page);
  if (const std::optional<MatchedRanks>& matched = run.matched) {
    page.Paragraph(
        fmt::format("Once all these ranks have arrived, collectives take {} in {}{}.", FormatSeconds(matched->transfer),
                    FormatCalls(matched->calls),
                    matched->bits_per_second ? ", at " + FormatBitsPerSecond(*matched->bits_per_second) : ""),
        2, Style::kDim);
  }
  if (!page.HasCharts()) WriteTimelines(ranks, page);
}

void WriteChanges(const TraceChanges& changes, Page& page) {
  const auto& [before, after] = changes.steps;
  const double visible = kVisibleShare * std::max(before.duration, after.duration);
  std::vector<Part> parts;
  for (size_t part = 0; part < kPartCount; ++part) {
    if (std::max(before.parts[part], after.parts[part]) > visible) parts.push_back(static_cast<Part>(part));
  }
  std::ranges::stable_sort(parts, {}, [&](Part part) { return -std::abs(changes.Growth(part, part)); });
  Rows rows = {{"", "A", "B", "change"},
               {"step", Milliseconds(before.duration), Milliseconds(after.duration), Signed(changes.Slowdown())}};
  for (const Part part : parts)
    rows.push_back(
        {Describe(part), Milliseconds(before[part]), Milliseconds(after[part]), Signed(changes.Growth(part, part))});
  page.Section("What changed", "milliseconds a step");
  page.Table(std::move(rows), 1);
  if (changes.is_noise.value_or(false)) page.Paragraph("The change in the step is within step-to-step noise.", 2);

  size_t shown = 0;
  for (const WorkChange& change : changes.work) {
    if (change.is_noise || std::abs(change.Growth()) < visible || shown == kMostChanges) break;
    if (shown++ == 0) page.Blank();
    page.Entry(fmt::format("  {:>7}  {:<10} {}", Signed(change.Growth()), NameOf(change.kind),
                           ToUtf8(page.Clean(change.name), 36)),
               change.IsNew() || change.IsGone() ? Style::kYellow : Style::kPlain, DescribeCalls(change));
    if (!change.line.empty()) page.Paragraph(change.line, 22, Style::kDim);
  }
}

}  // namespace paceline
