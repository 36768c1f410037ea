#include "analysis/conduct.h"

#include <algorithm>
#include <map>

#include "analysis/run_analysis.h"

namespace paceline {

std::optional<Exchanges> ExchangesOf(const RunAnalysis& run) {
  // Several optimizers that each exchange once are no accumulation.
  const auto measure = [&](double exchanges, double updates, double exposed_share, const Source& source) {
    const double per_update = exchanges / updates;
    if (per_update <= 1) return Exchanges{per_update, 0, source};
    return Exchanges{per_update, run.GainOf(Change::kOneExchange).value_or(exposed_share * (1 - 1 / per_update)),
                     source};
  };
  if (const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run); !recordings.empty()) {
    const StepRecord& total = recordings[0]->value.total;
    return measure(recordings[0]->value.group_size > 1 ? total.exchanges : 0, std::max(1.0, total.updates),
                   total.exposed / total.wall, recordings[0]->source);
  }
  const std::vector<Fact<SharedTrace>>& traces = run.facts.Of<SharedTrace>();
  if (traces.empty() || traces[0].value->updates == 0) return std::nullopt;
  return measure(traces[0].value->exchanges, traces[0].value->updates,
                 *run.communication->link_bound_seconds / run.communication->step_seconds,
                 SourceOfCollectives(traces[0]));
}

std::optional<Cooperation> CooperationOf(const RunAnalysis& run) {
  if (const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run); !recordings.empty()) {
    const Recording& first = recordings[0]->value;
    const bool has_group = first.group_size > 1;
    const bool uses_ddp = first.total.exchanges > 0 || (has_group && first.ddp_modules > 0);
    // A script may average its gradients or parameters by hand, and not in every step.
    const bool sends_model = has_group && first.total.bytes >= run.facts.Value(Measure::kParameters).value_or(0);
    const auto has_same_data = [&](const Fact<Recording>* rank) {
      return rank->value.dataset_digest == first.dataset_digest;
    };
    return Cooperation{.processes = std::max(first.group_size, run.launched_size.value_or(1)),
                       .has_group = has_group,
                       .uses_ddp = uses_ddp,
                       .trains_alone = !uses_ddp && !sends_model,
                       .is_one_job = first.master.size() > 1,
                       .holds_same_data = recordings.size() > 1 && std::ranges::all_of(recordings, has_same_data),
                       .source = recordings[0]->source};
  }
  const std::vector<Fact<SharedTrace>>& traces = run.facts.Of<SharedTrace>();
  if (traces.empty() || !(run.announced_size > 1)) return std::nullopt;
  const Trace& trace = *traces[0].value;
  const bool would_show =
      !trace.is_cut && !trace.lacks_gpu && trace.updates * static_cast<double>(trace.steps.size()) >= 2;
  return Cooperation{.processes = trace.world_size,
                     .has_group = true,
                     .uses_ddp = trace.exchanges > 0,
                     .trains_alone = would_show && trace.collectives.empty() && trace.exchanges == 0,
                     .is_one_job = true,
                     .source = traces[0].source};
}

std::vector<CpuUse> CpuUseOf(const RunAnalysis& run) {
  const std::vector<const Fact<Recording>*> recordings = RecordingsOf(run);
  std::map<std::pair<std::string_view, double>, double> sharers;
  for (const Fact<Recording>* fact : recordings) ++sharers[{fact->scope.host, fact->value.first_cpu}];
  std::vector<CpuUse> uses;
  for (const Fact<Recording>* fact : recordings) {
    const Recording& rank = fact->value;
    uses.push_back({fact->scope.rank, fact->scope.host, rank.cpus, sharers[{fact->scope.host, rank.first_cpu}],
                    rank.threads, rank.workers, rank.threads_waiting, fact->source});
  }
  return uses;
}

}  // namespace paceline
