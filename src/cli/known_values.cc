#include "cli/known_values.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr KnownFlag kFlags[] = {
    {"--params", "22M", "Trainable parameters, whose gradients DDP all-reduces"},
    {"--link", "1gbit", "Rate of the link between hosts"},
    {"--batch", "32", "Batch size of each rank"},
    {"--global-batch", "128", "Batch size of all ranks together"},
    {"--accumulation", "4", "Micro-batches in each update"},
    {"--examples", "50k", "Size of the training set"},
    {"--gpus", "4", "Ranks in all"},
    {"--hosts", "2", "Hosts"},
    {"--cpus", "16", "Usable CPUs on each host"},
    {"--step", "0.45s", "Time of one step"},
    {"--backend", "nccl", "nccl or gloo"},
};

bool AddFact(std::string_view flag, const std::string& text, Facts& facts) {
  static const std::map<std::string_view, Measure> measures = {{"--params", Measure::kParameters},
                                                               {"--batch", Measure::kRankBatch},
                                                               {"--global-batch", Measure::kGlobalBatch},
                                                               {"--accumulation", Measure::kAccumulation},
                                                               {"--examples", Measure::kExamples},
                                                               {"--gpus", Measure::kWorldSize},
                                                               {"--hosts", Measure::kHosts},
                                                               {"--cpus", Measure::kCpus},
                                                               {"--step", Measure::kStepSeconds}};
  const Source source{"command line", 0, fmt::format("{} {}", flag, text)};
  if (flag == "--backend") {
    facts.Of<Setting>().push_back({{SettingKind::kOption, std::string(kBackend), text}, {}, Basis::kFlag, source});
    return IsOneOf(text, {"nccl", "gloo"});
  }
  if (flag == "--link") {
    const std::optional<double> rate = ParseBitsPerSecond(text);
    facts.Of<Link>().push_back({{.bits_per_second = rate}, {}, Basis::kFlag, source});
    return rate && !ParseNumber(text);  // A bare 1000 could mean any unit.
  }
  // Commas part the values of several runs, unless they part the thousands of one.
  static const Pattern thousands(R"(^\d{1,3}(?:,\d{3})+(?:\.\d+)?\D*$)");
  const bool is_list = IsOneOf(flag, {"--gpus", "--hosts", "--step", "--batch", "--global-batch"}) &&
                       !thousands.Matches(text) && Contains(text, ",");
  return std::ranges::all_of(
      is_list ? Split(text, ",") : std::vector<std::string_view>{text}, [&](std::string_view part) {
        const std::optional<double> value = flag == "--step" ? ParseSeconds(part) : ParseCount(part);
        facts.Of<Quantity>().push_back({{measures.at(flag), value.value_or(0)}, {}, Basis::kFlag, source});
        return flag == "--step" ? value > 0 : value >= 1;
      });
}

}  // namespace

std::span<const KnownFlag> KnownFlags() { return kFlags; }

Facts FactsFromFlags(const KnownValues& known) {
  Facts facts;
  for (const KnownFlag& flag : kFlags) {
    const auto given = known.find(std::string(flag.name));
    if (given != known.end() && !AddFact(flag.name, given->second, facts)) {
      throw Error(
          fmt::format("{0} cannot be '{1}'. Write it like this: {0} {2}", flag.name, given->second, flag.example));
    }
  }
  return facts;
}

}  // namespace paceline
