#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace paceline {

// 0 for no values.
inline double Median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// The square of the mean's standard error; 0 for fewer than two values.
inline double VarianceOfMean(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  double squares = 0;
  for (const double value : values) mean += value / count;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return count < 2 ? 0 : squares / (count - 1) / count;
}

// Whether two positive figures differ by at most `tolerance` of the larger.
inline bool Near(double a, double b, double tolerance) { return std::abs(a - b) <= tolerance * std::max(a, b); }

}  // namespace paceline
