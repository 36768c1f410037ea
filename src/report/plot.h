#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/chart_data.h"

namespace paceline {

// Round values from `low` to `high`.
struct Axis {
  enum class Unit { kCount, kSeconds, kFactor, kBytes };

  Axis(double least, double most, Unit axis_unit);

  std::vector<double> Ticks() const;
  std::string Label(double value) const;
  double Percent(double value) const { return 100 * (value - low) / (high - low); }

  double low;
  double high;
  double step;
  Unit unit;
};

// Lines, dots and areas over two axes, as HTML. Colours are names of the style sheet's variables.
class Plot {
 public:
  Plot(const Axis& x, const Axis& y) : x_(x), y_(y) {}

  void Line(const std::vector<Point>& points, std::string_view colour, bool is_dashed);
  void Dots(const std::vector<Point>& points, std::string_view colour);
  // Columns one unit wide, from the axis up.
  void Columns(const std::vector<Point>& points, std::string_view colour);
  // `description` must be escaped.
  std::string Html(std::string_view description) const;

 private:
  std::string Place(const Point& point) const;

  Axis x_;
  Axis y_;
  std::string shapes_;
  std::string dots_;
};

}  // namespace paceline
