#include "report/whole_run.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "report/words.h"

namespace paceline {
namespace {

std::string FormatFlops(double flops) {
  const bool is_large = flops >= 1e12;
  return fmt::format("{} {}FLOP/s of the model", FormatNumber(flops / (is_large ? 1e12 : 1e9)), is_large ? "T" : "G");
}

void AddPeak(const RunSummary& run, std::optional<double> RankSummary::*peak, const char* place,
             std::vector<std::string>& notes) {
  const auto rank = std::ranges::max_element(run.ranks, {}, peak);
  if (rank == run.ranks.end() || !((*rank).*peak)) return;
  notes.push_back(fmt::format("The peak of {} memory is {}{}.", place, FormatBytes(*((*rank).*peak)),
                              run.ranks.size() > 1 ? fmt::format(", on rank {}", rank->rank) : ""));
}

}  // namespace

void WriteWholeRun(const RunSummary& run, Page& page) {
  constexpr double kVisibleShare = 0.005;
  if (!run.time) return;
  const TimeSpent& time = *run.time;
  Rows rows = {{}, {}, {}};
  const std::pair<const char*, double> parts[] = {{"start-up", time.startup_seconds.value_or(0)},
                                                  {"training", time.training_seconds},
                                                  {"evaluation", time.evaluation_seconds},
                                                  {"checkpoints", time.checkpoint_seconds},
                                                  {"stalls", time.stall_seconds},
                                                  {"shutdown", time.shutdown_seconds}};
  for (const auto& [name, seconds] : parts) {
    if (!(seconds > kVisibleShare * time.Total())) continue;
    rows[0].emplace_back(name);
    rows[1].push_back(FormatSeconds(seconds));
    rows[2].push_back(FormatPercent(seconds / time.Total()));
  }
  page.Section("Where the run went", FormatSeconds(time.Total()));
  if (rows[0].size() > 1) page.Table(std::move(rows), 0);
  std::vector<std::string> notes = {
      fmt::format("The step time leaves out {} of warm-up.", Plural(time.warm_up_steps, "step"))};
  if (run.tokens_per_second) {
    notes.push_back(fmt::format("The job trains on {} tokens a second{}.", FormatCount(*run.tokens_per_second),
                                run.flops_per_second ? ", which is " + FormatFlops(*run.flops_per_second) : ""));
  }
  AddPeak(run, &RankSummary::peak_host_bytes, "host", notes);
  AddPeak(run, &RankSummary::peak_device_bytes, "GPU", notes);
  page.Paragraph(Join(notes, " "), 2, Style::kDim);
}

void WriteGate(const Gate& gate, Page& page) {
  page.Section("Gate", NameOf(gate.result),
               gate.result == GateResult::kPassed      ? Style::kGreen
               : gate.result == GateResult::kUndecided ? Style::kYellow
                                                       : Style::kRed);
  page.Paragraph(gate.summary, 2);
}

}  // namespace paceline
