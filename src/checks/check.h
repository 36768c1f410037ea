#pragma once

#include <fmt/core.h>

#include <cmath>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/contrast.h"
#include "analysis/describe.h"
#include "analysis/study.h"
#include "base/units.h"
#include "model/report.h"

namespace paceline {

// Fills in one finding.
class FindingBuilder {
 public:
  FindingBuilder(Finding& finding, const Study& study) : finding_(finding), study_(study) {}

  FindingBuilder& Because(std::string summary);
  // Null and empty citations are ignored, so that optional evidence needs no test.
  FindingBuilder& Cite(const std::optional<Source>& source);
  template <typename T>
  FindingBuilder& Cite(const Fact<T>* fact) {
    return fact == nullptr ? *this : Cite(fact->source);
  }

  // Ignores an unknown rank.
  FindingBuilder& Blame(int rank);
  FindingBuilder& AlsoIn(const RunAnalysis& run);
  // For a finding that mostly stops a job, where this time it does not.
  FindingBuilder& OnlySlows();
  FindingBuilder& Cite(const std::vector<Source>& sources);
  // For reasoning that holds only under plain data parallelism. Call it last: it says so where the layout is unknown.
  FindingBuilder& AssumesDataParallel(const RunAnalysis& run);
  // --fail-on still accepts the id that an earlier release gave to this case.
  FindingBuilder& Formerly(std::string id);
  FindingBuilder& Costs(std::optional<double> share_of_step);
  FindingBuilder& CostsOfRun(double share);
  FindingBuilder& Blame(const std::vector<int>& ranks);
  FindingBuilder& Fix(std::string text, std::vector<std::string> commands = {});
  FindingBuilder& Fix(Advice advice) { return Fix(std::move(advice.text), std::move(advice.commands)); }

 private:
  Finding& finding_;
  const Study& study_;
};

// Collects what one check concludes.
class Findings {
 public:
  Findings(const Study& study, const Explanation& check) : study_(study), check_(check) {}

  // `run` is null for a finding about the machines. It is a cause if the evidence `decides` it, else a suspect.
  FindingBuilder Add(const RunAnalysis* run, bool decides, std::string headline);
  // For a line that only looks alarming.
  FindingBuilder AddHarmless(const RunAnalysis* run, std::string summary);
  // For what the input cannot decide.
  void Ask(std::string question, std::string text, std::vector<std::string> commands);

  std::deque<Finding>& findings() { return findings_; }
  std::vector<NextStep>& next_steps() { return next_steps_; }

 private:
  const Study& study_;
  const Explanation& check_;
  std::deque<Finding> findings_;
  std::vector<NextStep> next_steps_;
};

// Unless it has been measured.
void AskForLinkRate(const Study& study, const RunAnalysis& run, Findings& out);

struct Check {
  Explanation explanation;
  // The findings that are consequences of this one, and are dropped where it is a cause.
  std::vector<std::string_view> explains;
  void (*check_run)(const Study&, const RunAnalysis&, Findings&) = nullptr;
  void (*check_study)(const Study&, Findings&) = nullptr;
  // A probe tests each thing by itself, so nothing that it finds is dropped as another's consequence.
  void (*check_probe)(const Study&, const Probe&, Findings&) = nullptr;
};

}  // namespace paceline
