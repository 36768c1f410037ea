// verl's line of metrics for each step, and the sizes in its printed config.

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"
#include "importers/trainers/fields.h"

namespace paceline {
namespace {

enum Trigger { kStep, kTrainerSection, kSize, kBatch, kTotalSteps, kDone };

// Seconds, under `timing_s/`; until 2025, under `timing/`.
struct Timers {
  std::optional<double> step;
  std::optional<double> generation;
  double phases = 0;
  double pauses = 0;
  bool updates = false;

  void Add(std::string_view name, double seconds) {
    if (name == "step") step = seconds;
    if (IsOneOf(name, {"gen", "gen_max"})) generation = generation.value_or(0) + seconds;
    if (IsOneOf(name, {"testing", "save_checkpoint"})) pauses += seconds;
    // Other timers lie inside these.
    if (IsOneOf(name, {"gen", "gen_max", "reward", "old_log_prob", "ref", "values", "adv", "update_critic",
                       "update_actor", "update_weights"}))
      phases += seconds;
    updates |= name.starts_with("update_");
  }

  // Some releases validate and save inside the step's timer, and some after it.
  std::optional<double> StepSeconds(bool has_step_timer) const {
    if (!step) return updates && !has_step_timer ? std::optional(phases) : std::nullopt;
    const bool holds_pauses = std::abs(*step - phases - pauses) < std::abs(*step - phases) && pauses < *step;
    return holds_pauses ? *step - pauses : *step;
  }
};

class VerlImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"( - timing(?:_s)?/\w+:)",
            "'trainer': \\{",
            "'(?:nnodes|n_gpus_per_node)': |trainer\\.n_gpus_per_node=",
            "'train_batch_size': ",
            "Total training steps: ",
            "Final validation metrics: "};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    bool found = false;
    if (triggered[0] == kStep) return ReadStep(line);
    if (Contains(line.text, "'train_batch_size': "))
      batch_ = KeptLine(line.Quoting(Around(line.text, "'train_batch_size'")));
    for (const int trigger : triggered) {
      if (trigger == kTrainerSection) section_column_ = line.text.size() - After(line.text, "'trainer': {").size();
      if (trigger == kSize) found = ReadSize(line);
      if (trigger == kTotalSteps) total_steps_ = NumberAfter(line.text, "Total training steps: ");
      if (trigger == kDone && has_steps_) line.Emit(EventKind::kTrainingDone);
    }
    return found ? "verl" : kNotMine;
  }

 private:
  // One entry of a dict that may fill a long line.
  static std::string_view Around(std::string_view text, std::string_view key) {
    text.remove_prefix(text.find(key));
    return text.substr(0, text.find_first_of(",}"));
  }

  // Other sections have the same keys for GPUs of their own. pprint aligns a section's keys with its first.
  bool ReadSize(const Line& line) {
    line.Emit(Measure::kRanksPerHost, NumberAfter(line.text, "trainer.n_gpus_per_node="), Basis::kConfigured);
    const std::string_view section =
        line.text.find_first_not_of(' ') == section_column_ ? line.text : Before(After(line.text, "'trainer': {"), "}");
    const std::optional<double> ranks = DictNumber(section, "n_gpus_per_node");
    if (ranks) {
      line.Emit(Measure::kRanksPerHost, ranks);
      if (!batch_.empty()) (*batch_).Emit(Measure::kGlobalBatch, DictNumber((*batch_).text, "train_batch_size"));
    }
    has_ranks_ |= ranks.has_value();
    if (has_ranks_) line.Emit(Measure::kHosts, DictNumber(section, "nnodes"));
    return has_ranks_ && !section.empty();
  }

  std::string_view ReadStep(const Line& line) {
    Timers timers;
    for (std::string_view rest = After(line.text, " - timing"); !rest.empty(); rest = After(rest, " - timing")) {
      if (!StartsWithAny(rest, {"_s/", "/"})) continue;
      const std::string_view entry = Before(After(rest, "/"), " ");
      // With NumPy 2, a value may be printed as `np.float64(1.5)`.
      const std::optional<double> seconds = NumberAfter(entry, entry.ends_with(')') ? "(" : ":");
      if (seconds) timers.Add(Before(entry, ":"), *seconds);
    }
    Progress progress{.series = "verl", .counts_whole_run = true, .unit = StepUnit::kUpdate};
    ProgressFigures& figures = progress.figures;
    // Ray may tear a long line in two, and the second part has no step.
    const std::string_view first = Before(line.text, " - ");
    figures.step = NumberAfter(first, "step:");
    figures.total = total_steps_;
    figures.seconds[Phase::kStep] = timers.StepSeconds(Contains(line.text, "timing_s/"));
    figures.seconds[Phase::kGeneration] = timers.generation;
    if (!figures.step || Contains(first, "_step:") || Contains(first, "/step:") || !figures.seconds[Phase::kStep])
      return "verl";
    has_steps_ = true;
    line.Emit(progress);
    return "verl";
  }

  std::optional<size_t> section_column_;
  KeptLine batch_;
  std::optional<double> total_steps_;
  bool has_ranks_ = false;
  bool has_steps_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeVerlImporter() { return std::make_unique<VerlImporter>(); }

}  // namespace paceline
