#include "checks/check.h"

#include <algorithm>
#include <utility>

#include "analysis/network.h"

namespace paceline {
namespace {

constexpr size_t kMostCitations = 6;

}  // namespace

FindingBuilder& FindingBuilder::Because(std::string summary) {
  finding_.summary = std::move(summary);
  return *this;
}

FindingBuilder& FindingBuilder::Cite(const std::optional<Source>& source) {
  std::vector<Source>& evidence = finding_.evidence;
  if (source && evidence.size() < kMostCitations && std::ranges::find(evidence, *source) == evidence.end()) {
    evidence.push_back(*source);
  }
  return *this;
}

FindingBuilder& FindingBuilder::Cite(const std::vector<Source>& sources) {
  for (const Source& source : sources) Cite(source);
  return *this;
}

FindingBuilder& FindingBuilder::AssumesDataParallel(const RunAnalysis& run) {
  if (!run.parallelism.IsDataParallel())
    finding_.summary += " This holds if the job is plain data-parallel, which the input does not say.";
  return *this;
}

FindingBuilder& FindingBuilder::Blame(int rank) {
  std::vector<int>& ranks = finding_.ranks;
  const auto place = std::ranges::lower_bound(ranks, rank);
  if (rank >= 0 && (place == ranks.end() || *place != rank)) ranks.insert(place, rank);
  return *this;
}

FindingBuilder& FindingBuilder::AlsoIn(const RunAnalysis& run) {
  finding_.runs.push_back(study_.IndexOf(run));
  return *this;
}

FindingBuilder& FindingBuilder::OnlySlows() {
  finding_.kind = FindingKind::kSlows;
  return *this;
}

FindingBuilder& FindingBuilder::Formerly(std::string id) {
  finding_.former_id = std::move(id);
  return *this;
}

FindingBuilder& FindingBuilder::Costs(std::optional<double> share_of_step) {
  if (share_of_step) finding_.lost_share = std::clamp(*share_of_step, 0.0, 1.0);
  return *this;
}

FindingBuilder& FindingBuilder::CostsOfRun(double share) {
  finding_.costs_whole_run = true;
  return Costs(share);
}

FindingBuilder& FindingBuilder::Blame(const std::vector<int>& ranks) {
  for (const int rank : ranks) Blame(rank);
  return *this;
}

FindingBuilder& FindingBuilder::Fix(std::string text, std::vector<std::string> commands) {
  finding_.fix = {std::move(text), std::move(commands)};
  return *this;
}

FindingBuilder Findings::Add(const RunAnalysis* run, bool decides, std::string headline) {
  const Confidence confidence = decides ? Confidence::kCause : Confidence::kSuspect;
  FindingBuilder builder(
      findings_.emplace_back(Finding{std::string(check_.id), check_.kind, confidence, std::move(headline)}), study_);
  return run == nullptr ? builder : builder.AlsoIn(*run);
}

FindingBuilder Findings::AddHarmless(const RunAnalysis* run, std::string summary) {
  FindingBuilder builder = Add(run, false, "");
  findings_.back().confidence = Confidence::kHarmless;
  return builder.Because(std::move(summary));
}

void Findings::Ask(std::string question, std::string text, std::vector<std::string> commands) {
  next_steps_.push_back({std::move(question), {std::move(text), std::move(commands)}});
}

void AskForLinkRate(const Study& study, const RunAnalysis& run, Findings& out) {
  if (const std::optional<LinkRate> rate = RateBetweenHosts(study, run); rate && rate->is_measured) return;
  out.Ask("How fast is the link between the hosts?",
          "Run this on each host, and add link.probe to the input. The output of iperf serves too.",
          {std::string(kProbeCommand) + " --out link.probe"});
}

}  // namespace paceline
