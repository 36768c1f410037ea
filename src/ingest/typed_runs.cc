#include "ingest/typed_runs.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kMostRunsListed = 8;

std::string Describe(const Run& run) {
  const auto is_typed = [&](Measure measure) { return run.facts.Find(measure, Basis::kStated) != nullptr; };
  const std::optional<double> step = run.seconds[Phase::kStep];
  std::string text = run.samples_per_second ? FormatNumber(*run.samples_per_second) + " samples a second" : "";
  if (run.epoch_seconds && (!step || is_typed(Measure::kEpochSeconds))) {
    text = FormatSeconds(*run.epoch_seconds) + " an epoch";
  } else if (step && !is_typed(Measure::kSamplesPerSecond)) {
    text = FormatSeconds(*step) + " a step";
  }
  if (run.world_size) text += " on " + Plural(*run.world_size, "GPU");
  if (run.hosts > 1 || (run.hosts && !run.world_size))
    text += (run.world_size ? " of " : " on ") + Plural(*run.hosts, "host");
  return text;
}

// The flags that would say the same, as far as every run has a value for them.
std::string FlagsFor(const std::vector<Run>& runs) {
  std::vector<std::string> gpus;
  std::vector<std::string> hosts;
  std::vector<std::string> steps;
  for (const Run& run : runs) {
    if (run.world_size) gpus.push_back(std::to_string(*run.world_size));
    if (run.hosts && std::ranges::any_of(runs, &Run::SpansHosts)) hosts.push_back(std::to_string(*run.hosts));
    if (run.seconds[Phase::kStep]) steps.push_back(FormatNumber(*run.seconds[Phase::kStep]) + "s");
  }
  std::string flags;
  for (const auto& [name, values] : {std::pair("gpus", &gpus), std::pair("hosts", &hosts), std::pair("step", &steps)}) {
    if (values->size() == runs.size()) flags += fmt::format(" --{} {}", name, Join(*values, ","));
  }
  return flags;
}

}  // namespace

Facts ApplyListedFlags(Facts flags, RunSet& set) {
  const std::vector<Fact<Quantity>> all = std::move(flags.Of<Quantity>());
  flags.Of<Quantity>().clear();
  for (size_t begin = 0, end = 0; begin < all.size(); begin = end) {
    while (end < all.size() && all[end].source == all[begin].source) ++end;
    if (end - begin == 1) {
      flags.Of<Quantity>().push_back(all[begin]);
      continue;
    }
    if (end - begin != set.runs.size()) {
      throw Error(fmt::format("{} has {} values, but the input holds {}. Give one value, or one for each run.",
                              all[begin].source.text, end - begin,
                              Plural(static_cast<double>(set.runs.size()), "run")));
    }
    for (size_t i = begin; i < end; ++i) set.runs[i - begin].facts.Of<Quantity>().push_back(all[i]);
  }
  return flags;
}

void NoteWhatWasUnderstood(RunSet& set) {
  std::vector<std::string> parts;
  for (const Run& run : set.runs) {
    if (run.label && run.label->is_sentence && run.IsTimed()) parts.push_back(Describe(run));
  }
  if (parts.empty()) return;
  if (parts.size() > kMostRunsListed) {
    parts[kMostRunsListed] = fmt::format("and {} more", parts.size() - kMostRunsListed);
    parts.resize(kMostRunsListed + 1);
  }
  const std::string flags = set.runs.size() <= kMostRunsListed ? FlagsFor(set.runs) : "";
  set.decisions.insert(set.decisions.begin(),
                       fmt::format("The text was read as {}. {}", Join(parts, "; "),
                                   flags.empty() ? "To correct that, give --gpus or --step a value for each run."
                                                 : "To correct that, give" + flags + " with the right values."));
}

}  // namespace paceline
