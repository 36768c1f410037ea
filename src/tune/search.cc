#include "tune/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/gate.h"
#include "base/units.h"
#include "report/tuning.h"

namespace paceline {
namespace {

using Measured = std::shared_ptr<MeasuredTrial>;

constexpr double kThreshold = 0.03;
constexpr double kPromisingGain = 0.08;  // Within the noise, but worth a longer look.
constexpr int kConfirmingTrials = 2;
constexpr size_t kUsualTrials = 10;
constexpr size_t kMostTrials = 24;
// Of two runs that differ by chance alone, one differs more half the time.
constexpr double kChanceFactor = 3;

// How far losses may move in a job that repeats itself exactly. Training amplifies the last bit of a sum.
double AllowanceFor(Effect effect) {
  return effect == Effect::kLossy ? 0.1 : effect == Effect::kRounding ? 2e-3 : 1e-4;
}

bool ChangesWorkers(const TunedSettings& change) {
  return change.contains(tunable::kWorkers.name) || change.contains(tunable::kPersistentWorkers.name);
}

// Its `slowdown` is then the gain of the first.
Gate Compare(const Side& faster, const Side& slower) { return Judge(faster, slower, kThreshold); }

class Searcher {
 public:
  Searcher(const Measured& baseline, const Hosts& hosts, const std::function<void(const std::string&)>& tell)
      : hosts_(hosts), tell_(tell), baseline_(baseline), best_(baseline) {}

  Report Run() {
    tuning_.trials.push_back({1, {}, baseline_->StepSeconds()});
    Conclude(0, TrialVerdict::kBaseline);
    try {
      while (const std::optional<Remedy> remedy = NextRemedy()) {
        if (!hosts_.has_time_for(1 + kConfirmingTrials) || tuning_.trials.size() >= kMostTrials) {
          tuning_.notes.push_back(fmt::format(
              "{} to try {}.", tuning_.trials.size() >= kMostTrials ? "No trial was left" : "The budget left no time",
              FormatSettings(remedy->change)));
          break;
        }
        TryRemedy(*remedy);
      }
      if (!tuning_.settings.empty()) Confirm();
    } catch (const TuningStopped& reason) {
      tuning_.notes.push_back(fmt::format("Tuning stopped early, since {}.", reason.what()));
    }
    Summarize();
    ListEdits();
    Report report = best_->report;
    report.tuning = std::move(tuning_);
    return report;
  }

 private:
  TunedSettings With(TunedSettings change) const {
    change.insert(tuning_.settings.begin(), tuning_.settings.end());
    return change;
  }

  // A change that has lost once is not tried again beside other settings.
  std::optional<Remedy> NextRemedy() const {
    for (Remedy remedy : best_->report.runs[0].remedies) {
      if (remedy.ChangesNumerics() && !hosts_.allows_lossy) continue;
      std::string& value = remedy.change.begin()->second;
      for (const std::string& choice : value == kAnotherNetwork ? hosts_.other_networks : std::vector{value}) {
        value = choice;
        if (!tried_.contains(remedy.change) && With(remedy.change) != tuning_.settings) return remedy;
      }
    }
    return std::nullopt;
  }

  // Null if it is lost.
  Measured Try(TrialOrder order, const std::string& purpose) {
    order.number = static_cast<int>(tuning_.trials.size()) + 1;
    tell_(fmt::format("Trial {}: {}, {}.", order.number,
                      order.settings.empty() ? "no settings" : FormatSettings(order.settings), purpose));
    TuningTrial& trial = tuning_.trials.emplace_back(TuningTrial{order.number, order.settings});
    try {
      Measured measured = hosts_.run(order, tuning_.settings);
      trial.step_seconds = measured->StepSeconds();
      trial.result = TrialVerdict::kRepeat;
      return measured;
    } catch (const TuningStopped& reason) {
      trial.remark = reason.what();
      throw;
    } catch (const Error& error) {
      Conclude(order.number - 1, TrialVerdict::kLost, error.what());
      return nullptr;
    }
  }

  void Conclude(size_t index, TrialVerdict result, std::string remark = "") {
    TuningTrial& trial = tuning_.trials[index];
    trial.result = result;
    trial.is_kept = result == TrialVerdict::kWon;
    trial.remark = std::move(remark);
    tell_(fmt::format("Trial {}: {}.", trial.number, Describe(trial)));
  }

  void TryRemedy(const Remedy& remedy) {
    tried_.insert(remedy.change);
    tried_advice_.insert(remedy.advice.text);
    const TunedSettings settings = With(remedy.change);
    const size_t index = tuning_.trials.size();
    const Measured trial = Try({.settings = settings}, remedy.gain ? fmt::format("which should win back {} of the step",
                                                                                 FormatPercent(*remedy.gain))
                                                                   : "whose gain is not known");
    if (trial == nullptr) return;
    tuning_.trials[index].result = TrialVerdict::kNotFaster;  // Should tuning stop before it is judged.
    if (!Wins(*trial, settings)) return Conclude(index, TrialVerdict::kNotFaster);
    tuning_.trials[index].result = TrialVerdict::kWon;
    if (const std::string objection = ObjectToLosses(*trial, remedy.change); !objection.empty())
      return Conclude(index, TrialVerdict::kMovedLosses, objection);
    Conclude(index, TrialVerdict::kWon);
    best_ = trial;
    tuning_.settings = settings;
    tuning_.speedup = baseline_->StepSeconds() / best_->StepSeconds();
  }

  bool Wins(const MeasuredTrial& trial, const TunedSettings& settings) {
    const Gate gate = Compare({&trial.run()}, {&best_->run()});
    if (gate.is_slower || !(gate.slowdown >= kPromisingGain) || !hosts_.has_time_for(4 + kConfirmingTrials) ||
        tuning_.trials.size() + 2 + kConfirmingTrials > kUsualTrials)
      return gate.is_slower;
    const std::string purpose = "for longer, to tell a gain from noise";
    const Measured before = Try({.settings = tuning_.settings, .length = 2}, purpose);
    if (before == nullptr) return false;
    const Measured after = Try({.settings = settings, .length = 2}, purpose);
    return after != nullptr && Compare({&after->run()}, {&before->run()}).is_slower;
  }

  // Empty if the change has moved them no more than chance does.
  std::string ObjectToLosses(const MeasuredTrial& trial, const TunedSettings& change) {
    const std::optional<double> moved = LossDifference(*best_, trial);
    // Other buckets or threads make a codec round otherwise.
    const double allowance = AllowanceFor(EffectOf(change) == Effect::kNone ? Effect::kNone : EffectOf(With(change)));
    if (!(moved > allowance)) return "";
    const bool redraws = trial.draws && ChangesWorkers(change);
    if (!by_chance_.contains(redraws)) {
      const Measured second =
          Try({.redraws = redraws}, redraws ? "to see how other random augmentations move the losses"
                                            : "to see how far the losses move by chance");
      by_chance_[redraws] = second == nullptr ? 0 : LossDifference(*baseline_, *second).value_or(0);
    }
    if (std::isfinite(*moved) && *moved <= kChanceFactor * by_chance_[redraws]) return "";
    return !std::isfinite(*moved) ? "its losses were not all numbers"
                                  : fmt::format("its losses moved by {}%, against {}% in a second baseline",
                                                FormatNumber(100 * *moved), FormatNumber(100 * by_chance_[redraws]));
  }

  // The trial that won was picked for its luck too, so the gain must show in a fresh pair, or over both pairs.
  void Confirm() {
    const Measured again = Try({}, "to confirm the gain");
    const Measured before = again == nullptr ? baseline_ : again;
    const Measured after = Try({.settings = tuning_.settings}, "to confirm the gain");
    if (after != nullptr) {
      const Gate both = Compare({&best_->run(), &after->run()}, {&baseline_->run(), &before->run()});
      tuning_.is_confirmed = both.is_slower || Compare({&after->run()}, {&before->run()}).is_slower;
      tuning_.speedup = 1 + both.slowdown.value_or(0);
    }
    if (tuning_.is_confirmed) return;
    tuning_.notes.push_back(fmt::format("{} won once, but {}.", FormatSettings(tuning_.settings),
                                        after == nullptr ? "its second trial was lost" : "not again"));
    for (TuningTrial& trial : tuning_.trials) trial.is_kept = false;
    tuning_.settings.clear();
    tuning_.speedup = 1;
    best_ = baseline_;
  }

  void Summarize() {
    const TunedSettings& settings = tuning_.settings;
    std::vector<std::string>& notes = tuning_.notes;
    tuning_.summary = !settings.empty() ? fmt::format("With {}, the job is {:.2f}x as fast.", FormatSettings(settings),
                                                      tuning_.speedup)
                      : !tried_.empty() ? "No setting made the job faster, so nothing changes."
                      : notes.empty()   ? "The diagnosis found no setting worth a trial, so nothing changes."
                                        : "No setting was tried, so nothing changes.";
    if (!settings.empty() && !tuning_.is_confirmed) notes.emplace_back("No second trial has confirmed that gain.");
    if (!settings.empty() && !LossDifference(*baseline_, *best_))
      notes.emplace_back("The losses were not compared, since the script calls backward on no single number.");
    if (best_->draws && ChangesWorkers(settings))
      notes.emplace_back(
          "The data set draws random numbers, so other workers draw other augmentations. Later draws may differ too, "
          "such as dropout's or an epoch's shuffle.");
    if (EffectOf(settings) == Effect::kLossy)
      notes.emplace_back("Compression is lossy, and a short trial cannot show its cost in held-out loss.");
    const std::vector<Remedy>& remedies = best_->report.runs[0].remedies;
    const auto lossy = std::ranges::find_if(remedies, &Remedy::ChangesNumerics);
    if (lossy != remedies.end() && !hosts_.allows_lossy && lossy->gain)
      notes.push_back(
          fmt::format("With --lossy on every host, tuning would also try {}, which should win back {} of the step.",
                      FormatSettings(lossy->change), FormatPercent(*lossy->gain)));
  }

  void ListEdits() {
    for (const Finding& finding : best_->report.findings) {
      if (finding.kind != FindingKind::kSlows || finding.confidence != Confidence::kCause) continue;
      const Advice advice = tried_advice_.contains(finding.fix.text)
                                ? Advice{"The setting for that was not kept. This has the other cures:",
                                         {"paceline explain " + finding.id}}
                                : finding.fix;
      tuning_.edits.push_back({{}, finding.lost_share, {finding.headline + " " + advice.text, advice.commands}});
    }
  }

  const Hosts& hosts_;
  const std::function<void(const std::string&)>& tell_;
  const Measured baseline_;
  Measured best_;
  Tuning tuning_;
  std::set<TunedSettings> tried_;
  std::set<std::string> tried_advice_;
  std::map<bool, double> by_chance_;  // A second baseline's move of the losses, by whether it redrew.
};

}  // namespace

Report Search(const Measured& baseline, const Hosts& hosts, const std::function<void(const std::string&)>& tell) {
  return Searcher(baseline, hosts, tell).Run();
}

}  // namespace paceline
