#include "report/live_view.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "report/sections.h"
#include "report/terminal_page.h"
#include "report/words.h"

namespace paceline {
namespace {

constexpr size_t kMostRanks = 16;

std::string DescribeProgress(const RunSummary& run, const LiveStatus& status) {
  if (status.steps == 0) return "No step has ended yet.";
  std::string text = fmt::format("Step {:.0f}", status.steps);
  text += run.outcome.ending == Ending::kRunning
              ? fmt::format(" ended {} ago.", status.idle_seconds < 60 ? fmt::format("{:.0f} s", status.idle_seconds)
                                                                       : FormatSeconds(status.idle_seconds))
              : " was the last.";
  if (status.recent_seconds) {
    text += fmt::format(
        " A step takes {}{}.", FormatSeconds(*status.recent_seconds),
        status.earlier_seconds ? fmt::format(", against {} earlier", FormatSeconds(*status.earlier_seconds)) : "");
  }
  if (status.eta_seconds)
    text += fmt::format(" The {} ends in about {}.", status.eta_is_of_epoch ? "epoch" : "job",
                        FormatSeconds(*status.eta_seconds));
  return text;
}

Rows RankRows(const Report& report, const LiveStatus& status) {
  const bool has_device =
      std::ranges::any_of(status.ranks, [](const RankStatus& rank) { return rank.device_bytes.has_value(); });
  const auto gigabytes = [](std::optional<double> bytes) { return bytes ? fmt::format("{:.1f}", *bytes / 1e9) : ""; };
  // Of many ranks, those that are blamed must be among the ones shown.
  std::vector<RankStatus> ranks = status.ranks;
  if (ranks.size() > kMostRanks && !report.findings.empty())
    std::stable_partition(ranks.begin(), ranks.end(), [&](const RankStatus& rank) {
      return std::ranges::binary_search(report.findings[0].ranks, rank.rank);
    });
  ranks.resize(std::min(ranks.size(), kMostRanks));
  Rows rows = {{"rank", "host", "step", "data", "fwd", "bwd", "comm.", "optim.", "rest", "RAM"}};
  if (has_device) rows[0].emplace_back("GPU");
  for (const RankStatus& rank : ranks) {
    std::vector<std::string>& row = rows.emplace_back(std::vector{std::to_string(rank.rank), rank.host});
    AddPhaseCells(rank.seconds, row);
    row.push_back(gigabytes(rank.host_bytes));
    if (has_device) row.push_back(gigabytes(rank.device_bytes));
  }
  return rows;
}

}  // namespace

std::vector<ViewBlock> RenderLiveView(const Report& report, const RunSummary& run, const LiveStatus& status) {
  std::vector<ViewBlock> blocks;
  const auto add = [&](Style style, const auto& write) {
    TerminalPage page(false);
    write(page);
    blocks.push_back({page.text(), style});
  };
  const auto paragraph = [&](const std::string& text, Style style = Style::kPlain, size_t indent = 0) {
    add(style, [&](Page& page) { page.Paragraph(text, indent); });
  };
  add(Style::kBold, [&](Page& page) {
    page.Entry(fmt::format("paceline top  {}", BaseName(run.name)), Style::kPlain, NameOf(run.outcome.ending));
  });
  paragraph(DescribeProgress(run, status));
  blocks.push_back({"\n"});
  paragraph(report.headline, report.verdict == Verdict::kHealthy   ? Style::kGreen
                             : report.verdict == Verdict::kProblem ? Style::kRed
                                                                   : Style::kYellow);
  blocks.push_back({"\n"});
  add(Style::kPlain, [&](Page& page) { page.Table(RankRows(report, status), 2); });
  if (status.ranks.size() > kMostRanks)
    paragraph(fmt::format("and {} more ranks", status.ranks.size() - kMostRanks), Style::kDim, 2);
  paragraph("Phases are milliseconds of the latest steps. Memory is in GB.", Style::kDim, 2);
  std::vector<std::string> links;
  for (const LinkUse& link : status.links)
    links.push_back(fmt::format("{} sends {}", link.host, FormatBitsPerSecond(link.bits_per_second)));
  if (!links.empty()) paragraph("Link: " + Join(links, ", ") + ".", Style::kPlain, 2);
  for (const Finding& finding : report.findings) {
    if (finding.confidence == Confidence::kHarmless) continue;
    const bool is_cause = finding.confidence == Confidence::kCause;
    blocks.push_back({"\n"});
    add(is_cause ? Style::kRed : Style::kYellow, [&](Page& page) {
      page.Entry(finding.id + (is_cause ? "" : " (suspect)"), Style::kPlain,
                 finding.lost_share ? FormatPercent(*finding.lost_share) : "");
    });
    paragraph(finding.summary, Style::kPlain, 2);
  }
  return blocks;
}

std::string RenderLiveLine(const Report& report, const RunSummary& run, const LiveStatus& status) {
  std::vector<std::string> ids;
  for (const Finding& finding : report.findings) {
    if (finding.confidence != Confidence::kHarmless) ids.push_back(finding.id);
  }
  return Printable(fmt::format("{}: {} {}{}", NameOf(run.outcome.ending), DescribeProgress(run, status),
                               report.headline, ids.empty() ? "" : " [" + Join(ids, ", ") + "]")) +
         "\n";
}

}  // namespace paceline
