#pragma once

#include <set>
#include <string>

#include "model/chart_data.h"
#include "report/page.h"

namespace paceline {

// The Trace Event Format, which Perfetto's viewer opens. Each rank is a process, and so is the link.
class TraceExport {
 public:
  static constexpr std::string_view kStart = R"({"displayTimeUnit":"ms","traceEvents":[)";

  explicit TraceExport(Filter filter) : filter_(std::move(filter)) {}

  void Add(const StepTimeline& step);
  std::string Finish() &&;

 private:
  void NameProcess(int process, const std::string& name, const std::string& thread);
  void AddSpan(int process, const std::string& name, double start, double end, double bytes = 0);
  void Append(const std::string& event);

  Filter filter_;
  std::set<int> named_;
  std::string text_{kStart};
};

}  // namespace paceline
