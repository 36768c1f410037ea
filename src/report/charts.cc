#include "report/charts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/units.h"
#include "report/plot.h"

namespace paceline {
namespace {

constexpr size_t kMostBars = 24;  // More ranks are drawn as columns, with bars for a few.
constexpr size_t kBarsBesideColumns = 6;
constexpr size_t kMostColumns = 2048;
constexpr size_t kMostPoints = 1000;
constexpr size_t kMostMatrixHosts = 24;
constexpr size_t kMostRoomyHosts = 8;
constexpr double kHeadroom = 1.08;
constexpr double kLabelledPercent = 22;  // A narrower bar has no room for text on a phone.
constexpr double kMarkedShare = 0.6;     // Of the fastest link, below which a cell is red.

std::string LegendEntry(std::string_view colour, std::string_view escaped_label, std::string_view shape = "") {
  return fmt::format("<span><i class=\"{}\" style=\"--c:var(--{})\"></i>{}</span>", shape, colour, escaped_label);
}

void DrawLegend(const std::set<Activity>& activities, std::string_view more, HtmlPage& page) {
  page.Markup("<div class=legend>");
  for (const Activity activity : activities) page.Markup(LegendEntry(NameOf(activity), NameOf(activity)));
  page.Markup(fmt::format("{}</div>", more));
}

std::string Bar(const Axis& axis, double start, double seconds, std::string_view colour, std::string_view name,
                char tag = 'i') {
  return fmt::format("<{0} style=\"left:{1:.2f}%;width:{2:.2f}%;--c:var(--{3})\" title=\"{4}{5}\"></{0}>", tag,
                     axis.Percent(start), axis.Percent(seconds), colour, name,
                     seconds > 0 ? ": " + FormatSeconds(seconds) : "");
}

std::string Row(std::string_view escaped_label, std::string_view bars, std::string_view figure, bool is_blamed = false,
                bool is_tall = false) {
  return fmt::format("<b{}>{}</b><div class=\"track{}\">{}</div><span>{}</span>\n", is_blamed ? " class=blamed" : "",
                     escaped_label, is_tall ? " tall" : "", bars, figure);
}

void DrawRows(const std::string& rows, const Axis& axis, HtmlPage& page) {
  page.Markup("<div class=rows>" + rows + "<b></b><div class=axis>");
  for (const double tick : axis.Ticks())
    page.Markup(fmt::format("<span style=\"left:{:.2f}%\">{}</span>", axis.Percent(tick), axis.Label(tick)));
  page.Markup("</div></div>\n");
}

// Each activity is drawn up to its top, over those that lie above it.
void DrawColumns(const std::vector<Breakdown>& ranks, double longest, HtmlPage& page) {
  const size_t stride = (ranks.size() + kMostColumns - 1) / kMostColumns;
  Plot plot({0, static_cast<double>(ranks.size()), Axis::Unit::kCount}, {0, kHeadroom * longest, Axis::Unit::kSeconds});
  for (size_t activity = kActivityNames.size(); activity-- > 0;) {
    std::vector<Point> tops;
    for (size_t i = 0; i < ranks.size(); i += stride) {
      Point& top = tops.emplace_back(Point{static_cast<double>(std::min(i + stride, ranks.size()) - 1)});
      for (size_t below = 0; below <= activity; ++below) top.y += ranks[i].seconds[below];
    }
    if (std::ranges::any_of(ranks, [&](const Breakdown& rank) { return rank.seconds[activity] > 0; }))
      plot.Columns(tops, kActivityNames[activity]);
  }
  page.Markup(plot.Html("The phases of a step, for each rank in turn"));
  page.Paragraph(
      fmt::format("Above, all {} ranks from left to right. Below, the blamed ones and the first.", ranks.size()), 0,
      Style::kDim);
}

std::string SeriesColour(size_t index) { return fmt::format("s{}", index % 4); }

void DrawByStep(const std::vector<Curve>& curves, Axis::Unit unit, std::string_view title, std::string_view subtitle,
                std::string_view description, HtmlPage& page) {
  std::vector<Point> all;
  for (const Curve& curve : curves) all.insert(all.end(), curve.points.begin(), curve.points.end());
  if (all.empty()) return;
  const auto [first, last] = std::ranges::minmax(all, {}, &Point::x);
  Plot plot({first.x, last.x, Axis::Unit::kCount}, {0, kHeadroom * std::ranges::max(all, {}, &Point::y).y, unit});
  std::string legend;
  for (size_t i = 0; const Curve& curve : curves) {
    plot.Line({curve.points.begin(),
               curve.points.begin() + static_cast<ptrdiff_t>(std::min(curve.points.size(), kMostPoints))},
              SeriesColour(i), false);
    legend += LegendEntry(SeriesColour(i++), page.Escape(curve.label), "line");
  }
  page.Section(title, subtitle);
  DrawLegend({}, legend, page);
  page.Markup(plot.Html(description));
}

}  // namespace

void DrawBreakdowns(const ChartData& charts, HtmlPage& page) {
  std::vector<Breakdown> ranks = charts.breakdowns;
  if (ranks.empty()) return;
  const double longest = std::ranges::max(ranks, {}, &Breakdown::total).total;
  std::set<Activity> seen;
  for (size_t activity = 0; activity < kActivityNames.size(); ++activity) {
    if (std::ranges::any_of(ranks, [&](const Breakdown& rank) { return rank.seconds[activity] > 0; }))
      seen.insert(static_cast<Activity>(activity));
  }
  page.Section("Where each rank's step goes", charts.run);
  DrawLegend(seen, "", page);
  if (ranks.size() > kMostBars) {
    DrawColumns(ranks, longest, page);
    std::ranges::stable_sort(ranks, {}, [](const Breakdown& rank) { return !rank.is_blamed; });
    ranks.resize(kBarsBesideColumns);
  }
  const Axis axis(0, longest, Axis::Unit::kSeconds);
  std::string rows;
  for (const Breakdown& rank : ranks) {
    std::string bars;
    for (double start = 0; const Activity activity : seen) {
      const double seconds = rank.seconds[static_cast<size_t>(activity)];
      if (seconds > 0) bars += Bar(axis, start, seconds, NameOf(activity), NameOf(activity));
      start += seconds;
    }
    rows += Row(page.Escape(rank.label), bars, FormatSeconds(rank.total), rank.is_blamed);
  }
  DrawRows(rows, axis, page);
}

void DrawSpans(const ChartData& charts, HtmlPage& page) {
  constexpr std::array kColours = {"rest", "backward", "copies", "data", "communication", "dim"};
  if (charts.spans.empty()) return;
  const Axis axis(0, charts.spans[0].seconds, Axis::Unit::kSeconds);
  std::set<size_t> seen;
  std::string bars;
  for (const RunSpan& span : charts.spans) {
    const auto period = static_cast<size_t>(span.period);
    seen.insert(period);
    bars += Bar(axis, span.start, span.seconds, kColours[period],
                &span == charts.spans.data() ? "the run"
                : span.step                  ? fmt::format("{} in step {:.0f}", kPeriodNames[period], *span.step)
                                             : kPeriodNames[period]);
  }
  std::string legend;
  for (const size_t period : seen) legend += LegendEntry(kColours[period], kPeriodNames[period]);
  page.Section("The run over time", charts.run);
  DrawLegend({}, legend, page);
  DrawRows(Row("", bars, ""), axis, page);
}

void DrawHistories(const ChartData& charts, HtmlPage& page) {
  DrawByStep(charts.histories, Axis::Unit::kSeconds, "Step time over the run", "by step, after warm-up",
             "The time of a step, by step", page);
}

void DrawMemory(const ChartData& charts, HtmlPage& page) {
  DrawByStep(charts.memory, Axis::Unit::kBytes, "Memory over the run", "by step", "The memory in use, by step", page);
}

void DrawScaling(const ChartData& charts, HtmlPage& page) {
  if (charts.scaling.empty()) return;
  Point most;
  for (const Curve& curve : charts.scaling) {
    for (const Point& point : curve.points) most = {std::max(most.x, point.x), std::max(most.y, point.y)};
  }
  const Point ideal = {most.x, most.x / charts.baseline_ranks};
  Plot plot({0, most.x, Axis::Unit::kCount}, {0, std::max(most.y, ideal.y), Axis::Unit::kFactor});
  plot.Line({{0, 0}, ideal}, "rest", false);
  std::string legend = LegendEntry("rest", "ideal", "line");
  size_t measured = 0;
  size_t predicted = 2;
  for (const Curve& curve : charts.scaling) {
    const std::string colour = SeriesColour(curve.is_predicted ? predicted++ : measured++);
    curve.is_predicted ? plot.Line(curve.points, colour, true) : plot.Dots(curve.points, colour);
    legend += LegendEntry(colour, page.Escape(curve.label), curve.is_predicted ? "line dashed" : "");
  }
  page.Section("Scaling", fmt::format("throughput over that of {}, by ranks", Plural(charts.baseline_ranks, "rank")));
  DrawLegend({}, legend, page);
  page.Markup(plot.Html("Speed-up by ranks, against the ideal"));
}

void DrawWaterfall(const Waterfall& waterfall, HtmlPage& page) {
  double now = waterfall.baseline_seconds;
  double highest = std::max(now, waterfall.other_seconds);
  for (const auto& [name, seconds] : waterfall.changes) highest = std::max(highest, now += seconds);
  const Axis axis(0, highest, Axis::Unit::kSeconds);
  const auto whole = [&](const std::string& run, double seconds) {
    return Row(page.Escape(run), Bar(axis, 0, seconds, "backward", "step"), FormatSeconds(seconds));
  };
  std::string rows = whole(waterfall.baseline, now = waterfall.baseline_seconds);
  for (const auto& [name, seconds] : waterfall.changes) {
    rows += Row(page.Escape(name),
                Bar(axis, std::min(now, now + seconds), std::abs(seconds), seconds > 0 ? "communication" : "optimizer",
                    "change"),
                (seconds > 0 ? "+" : "&minus;") + FormatSeconds(std::abs(seconds)));
    now += seconds;
  }
  page.Section("From one run's step to the other's");
  DrawRows(rows + whole(waterfall.other, waterfall.other_seconds), axis, page);
}

void DrawTimeline(const StepTimeline& timeline, HtmlPage& page) {
  const Axis axis(0, timeline.seconds, Axis::Unit::kSeconds);
  const auto size_of = [](const TimelineSpan& bucket) {
    return bucket.bytes > 0 ? FormatBytes(bucket.bytes) : "collective";
  };
  const bool has_buckets = std::ranges::any_of(timeline.lanes, [](const Lane& lane) { return !lane.buckets.empty(); });
  std::set<Activity> seen;
  std::string rows;
  for (const Lane& lane : timeline.lanes) {
    std::string bars;
    for (const TimelineSpan& span : lane.spans) {
      bars += Bar(axis, span.start, span.seconds, NameOf(span.activity), NameOf(span.activity));
      seen.insert(span.activity);
    }
    for (const TimelineSpan& bucket : lane.buckets)
      bars += Bar(axis, bucket.start, bucket.seconds, "ink", size_of(bucket), 'u');
    rows += Row(fmt::format("rank {}", lane.rank), bars, "", false, has_buckets);
  }
  std::string transfers;
  for (const TimelineSpan& bucket : timeline.transfers) {
    transfers += Bar(axis, bucket.start, bucket.seconds, "copies", size_of(bucket));
    if (axis.Percent(bucket.seconds) > kLabelledPercent) transfers.insert(transfers.rfind('<'), size_of(bucket));
  }
  if (!transfers.empty()) rows += Row("buckets", transfers, "");
  page.Section("One step across ranks", timeline.index ? fmt::format("step {:.0f}, of median length", *timeline.index)
                                                       : "a typical step of each");
  DrawLegend(seen,
             (has_buckets ? LegendEntry("ink", timeline.index ? "a bucket is ready" : "a collective runs",
                                        timeline.index ? "tick" : "line")
                          : "") +
                 (transfers.empty() ? "" : LegendEntry("copies", "a bucket crosses, by the model")),
             page);
  DrawRows(rows, axis, page);
}

void DrawLinks(const std::vector<Link>& links, HtmlPage& page) {
  std::vector<const Link*> rated;
  for (const Link& link : links) {
    if (link.bits_per_second > 0 && !link.from.empty() && !link.to.empty()) rated.push_back(&link);
  }
  if (rated.size() < 2) return;
  // Of too many hosts, those with the slowest links are shown. Shorter names first puts host2 before host10.
  std::ranges::stable_sort(rated, {}, [](const Link* link) { return link->bits_per_second; });
  std::set<std::pair<size_t, std::string>> hosts;
  std::map<std::pair<std::string, std::string>, double> rates;
  for (const Link* link : rated) {
    if (hosts.size() < kMostMatrixHosts) hosts.insert({{link->from.size(), link->from}, {link->to.size(), link->to}});
    rates[{link->from, link->to}] = *link->bits_per_second;
  }
  const double fastest = *rated.back()->bits_per_second;
  const bool in_gigabits = fastest >= 1e10;
  page.Section("Link matrix",
               fmt::format("{}, from the row's host to the column's", in_gigabits ? "Gbit/s" : "Mbit/s"));
  const bool is_dense = hosts.size() > kMostRoomyHosts;
  page.Markup(fmt::format("<div class=scroll><table class=\"matrix{}\"><tr><th></th>", is_dense ? " dense" : ""));
  for (const auto& [length, to] : hosts) page.Markup("<th>" + page.Escape(to) + "</th>");
  for (const auto& [length, from] : hosts) {
    page.Markup("</tr>\n<tr><th>" + page.Escape(from) + "</th>");
    for (const auto& [other_length, to] : hosts) {
      const auto rate = rates.find({from, to});
      const bool is_slow = rate != rates.end() && rate->second < kMarkedShare * fastest;
      page.Markup(rate == rates.end()
                      ? "<td></td>"
                      : fmt::format("<td style=\"--c:var(--{});--share:{:.0f}%\">{}</td>",
                                    is_slow ? "communication" : "backward", is_slow ? 55 : 28 * rate->second / fastest,
                                    FormatNumber(rate->second / (in_gigabits ? 1e9 : 1e6))));
    }
  }
  page.Markup("</tr></table></div>\n");
}

}  // namespace paceline
