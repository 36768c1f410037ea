#include "ingest/trace/name_totals.h"

#include "base/statistics.h"

namespace paceline {

uint32_t NameTotals::Find(WorkKind kind, std::string_view name, std::string_view line) {
  const auto [entry, is_new] = handles_.try_emplace({name.data(), line.data(), kind}, sums_.size());
  if (is_new) sums_.push_back({{kind, name, line}});
  return entry->second;
}

void NameTotals::Add(uint32_t handle, int step, int64_t duration, int calls) {
  if (step < 0) return;
  sums_[handle].total.calls += calls;
  sums_[handle].bins[step % kBins] += duration;
}

std::vector<NameTotal> NameTotals::Means() const {
  std::vector<NameTotal> means;
  for (const Sum& sum : sums_) {
    if (sum.total.calls == 0) continue;
    NameTotal& mean = means.emplace_back(sum.total);
    std::vector<double> seconds;
    for (size_t bin = 0; bin < std::min(kBins, steps_); ++bin) {
      const size_t steps_in_bin = (steps_ - bin + kBins - 1) / kBins;
      mean.seconds += static_cast<double>(sum.bins[bin]) / 1e9 / static_cast<double>(steps_);
      seconds.push_back(static_cast<double>(sum.bins[bin]) / 1e9 / static_cast<double>(steps_in_bin));
    }
    mean.calls /= static_cast<double>(steps_);
    mean.variance = VarianceOfMean(seconds);
  }
  means.shrink_to_fit();
  return means;
}

}  // namespace paceline
