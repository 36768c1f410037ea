#include "report/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace paceline {
namespace {

constexpr double kMostIntervals = 5;
constexpr size_t kMostTicks = 8;

}  // namespace

Axis::Axis(double least, double most, Unit axis_unit) : low(least), high(most), unit(axis_unit) {
  if (!(high > low)) high = low + std::max(1.0, low);
  const double rough = (high - low) / kMostIntervals;
  const double power = std::pow(10, std::floor(std::log10(rough)));
  step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
  if (unit == Unit::kCount) step = std::max(1.0, step);
}

std::vector<double> Axis::Ticks() const {
  std::vector<double> ticks;
  for (double i = std::ceil(low / step); i * step <= high * (1 + 1e-9) && ticks.size() < kMostTicks; ++i)
    ticks.push_back(i * step);
  return ticks;
}

std::string Axis::Label(double value) const {
  if (unit == Unit::kFactor) return fmt::format("{:g}x", value);
  if (unit == Unit::kCount || value == 0) return fmt::format("{:.0f}", value);
  if (unit == Unit::kBytes) return fmt::format("{:g} GB", value / 1e9);
  return high < 1 ? fmt::format("{:g} ms", 1000 * value) : fmt::format("{:g} s", value);
}

std::string Plot::Place(const Point& point) const {
  return fmt::format("{:.2f} {:.1f}", x_.Percent(point.x), 100 - y_.Percent(point.y));
}

void Plot::Line(const std::vector<Point>& points, std::string_view colour, bool is_dashed) {
  std::string path;
  for (const Point& point : points) path += (path.empty() ? "M" : "L") + Place(point);
  shapes_ += fmt::format("<path{} style=\"--c:var(--{})\" d=\"{}\"/>", is_dashed ? " class=dashed" : "", colour, path);
}

void Plot::Dots(const std::vector<Point>& points, std::string_view colour) {
  for (const Point& point : points) {
    dots_ += fmt::format("<i style=\"left:{:.2f}%;bottom:{:.2f}%;--c:var(--{})\" title=\"{:.2f}x at {:g}\"></i>",
                         x_.Percent(point.x), y_.Percent(point.y), colour, point.y, point.x);
  }
}

void Plot::Columns(const std::vector<Point>& points, std::string_view colour) {
  std::string path = "M0 100";
  for (const Point& point : points)
    path += fmt::format("V{:.1f}H{:.2f}", 100 - y_.Percent(point.y), x_.Percent(point.x + 1));
  shapes_ += fmt::format("<path class=area style=\"--c:var(--{})\" d=\"{}V100Z\"/>", colour, path);
}

std::string Plot::Html(std::string_view description) const {
  std::string grid;
  std::string labels;
  for (const double tick : y_.Ticks()) {
    grid += fmt::format("M0 {:.2f}H100", 100 - y_.Percent(tick));
    labels += fmt::format("<span class=y style=\"bottom:{:.2f}%\">{}</span>", y_.Percent(tick), y_.Label(tick));
  }
  for (const double tick : x_.Ticks())
    labels += fmt::format("<span class=x style=\"left:{:.2f}%\">{}</span>", x_.Percent(tick), x_.Label(tick));
  return fmt::format(
      "<div class=plot role=img aria-label=\"{}\"><svg viewBox=\"0 0 100 100\" preserveAspectRatio=none><path "
      "class=grid d=\"{}\"/>{}</svg>{}{}</div>\n",
      description, grid, shapes_, labels, dots_);
}

}  // namespace paceline
