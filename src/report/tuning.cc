#include "report/tuning.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

std::string WordFor(const TuningTrial& trial) {
  switch (trial.result) {
    case TrialVerdict::kBaseline: return "baseline";
    case TrialVerdict::kWon: return trial.is_kept ? "kept" : "not confirmed";
    case TrialVerdict::kRepeat: return "repeat";
    case TrialVerdict::kNotFaster: return "not faster";
    case TrialVerdict::kMovedLosses: return "other losses";
    case TrialVerdict::kLost: break;
  }
  return "lost";
}

std::string Factor(double gain) { return fmt::format("{:.2f}x", 1 / (1 - std::min(gain, 0.99))); }

void WriteTrials(const Tuning& tuning, Page& page) {
  std::vector<TuningTrial> trials = tuning.trials;
  std::ranges::stable_sort(trials, {}, [&](const TuningTrial& trial) {
    return std::tuple(trial.settings != tuning.settings, !trial.step_seconds, trial.step_seconds);
  });
  Rows rows = {{"trial", "settings", "result", "step"}};
  for (const TuningTrial& trial : trials) {
    const std::string settings = trial.settings.empty() ? "none" : FormatSettings(trial.settings);
    const size_t first = rows.size();
    for (const std::string_view setting : Words(settings)) rows.push_back({"", std::string(setting), "", ""});
    rows[first] = {std::to_string(trial.number), rows[first][1], WordFor(trial),
                   trial.step_seconds ? FormatSeconds(*trial.step_seconds) : ""};
  }
  page.Section("Trials");
  page.Table(std::move(rows), 3);
  for (const TuningTrial& trial : tuning.trials) {
    if (!trial.remark.empty()) page.Paragraph(fmt::format("Trial {}: {}.", trial.number, trial.remark), 2);
  }
}

}  // namespace

const char* NameOf(TrialVerdict result) {
  constexpr std::array kNames = {"baseline", "won", "repeat", "not-faster", "moved-losses", "lost"};
  return kNames.at(static_cast<size_t>(result));
}

std::string Describe(const TuningTrial& trial) {
  std::vector<std::string> parts = {trial.result == TrialVerdict::kWon ? "faster" : WordFor(trial)};
  if (trial.step_seconds) parts.insert(parts.begin(), FormatSeconds(*trial.step_seconds) + " a step");
  return Join(parts, ", ") + (trial.remark.empty() ? "" : ": " + trial.remark);
}

void WriteTuning(const Tuning& tuning, Page& page) {
  page.Paragraph(tuning.summary, 0, tuning.settings.empty() ? Style::kBold : Style::kGreen);
  for (const std::string& note : tuning.notes) page.Paragraph(note);
  WriteTrials(tuning, page);
  if (!tuning.edits.empty()) page.Section("What only you can change");
  for (const Remedy& edit : tuning.edits) {
    page.Paragraph(edit.advice.text, 2);
    page.Commands(edit.advice.commands, 4);
    if (edit.gain) page.Paragraph(fmt::format("That should make the job up to {} as fast.", Factor(*edit.gain)), 2);
  }
}

void OfferTuning(const Report& report, Page& page) {
  if (report.findings.empty() || report.findings[0].kind != FindingKind::kSlows || report.runs.empty() ||
      report.findings[0].confidence != Confidence::kCause)
    return;
  static constexpr double kLargeGain = 0.15;
  const std::vector<Remedy>& remedies = report.runs.back().remedies;
  const auto remedy = std::ranges::find_if(remedies, [](const Remedy& each) {
    return each.gain >= kLargeGain && !each.ChangesNumerics() && each.change.begin()->second != kAnotherNetwork;
  });
  if (remedy == remedies.end()) return;
  page.Blank();
  page.Paragraph(
      fmt::format("To have Paceline try {}, with no edit, and keep what wins:", FormatSettings(remedy->change)));
  page.Commands({"paceline tune -- YOUR_LAUNCH_COMMAND"}, 2);
}

}  // namespace paceline
