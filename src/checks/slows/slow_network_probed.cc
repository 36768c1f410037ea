#include "checks/slows/slow_network_probed.h"

#include <algorithm>

#include "analysis/planning.h"
#include "base/text.h"
#include "checks/operand.h"
#include "checks/probed.h"

namespace paceline {
namespace {

constexpr double kSmallShareOfCard = 0.5;
constexpr double kFastestJudgedCardMegabits = 2500;  // One stream may not fill a faster one.

// The host that all slow links touch, if all that it sends or all that it receives is slow.
std::optional<size_t> FindSlowHost(const Probe& probe, const std::vector<const Transfer*>& slow) {
  const auto is_slow = [&](const Transfer& link) { return std::ranges::find(slow, &link) != slow.end(); };
  for (const size_t host : {slow[0]->from, slow[0]->to}) {
    const auto touching =
        std::ranges::count_if(slow, [&](auto* link) { return link->from == host || link->to == host; });
    for (const auto end : {&Transfer::from, &Transfer::to}) {
      const auto own = std::ranges::count(probe.links, host, end);
      const auto slow_own =
          std::ranges::count_if(probe.links, [&](auto& link) { return link.*end == host && is_slow(link); });
      if (own > 1 && slow_own == own && 2 * touching > std::ssize(slow)) return host;
    }
  }
  return std::nullopt;
}

bool CheckOutliers(const Probe& probe, Findings& out) {
  const auto [slow, usual] = SlowLinks(probe);
  if (slow.empty() || slow[0]->needs_small_packets) return false;
  const Transfer& worst = *slow[0];
  const std::optional<size_t> host = FindSlowHost(probe, slow);
  const std::string& from = probe.hosts[worst.from].name;
  const std::string& to = probe.hosts[worst.to].name;
  FindingBuilder finding =
      out.Add(nullptr, std::ranges::any_of(slow, &Transfer::was_alone),
              host ? fmt::format("{} has a slow link, which would hold up every host.", probe.hosts[*host].name)
                   : fmt::format("The link from {} to {} is slow, and would hold up every host.", from, to));
  std::string summary = fmt::format(
      "From {} to {} it carries {}, where {} {}.", from, to, FormatBitsPerSecond(worst.bits_per_second),
      probe.links.size() == 2 ? "the other direction carries" : "the others carry", FormatBitsPerSecond(usual));
  if (slow.size() > 1) summary += fmt::format(" {} of the {} links are slow.", slow.size(), probe.links.size());
  for (size_t i = 0; i < std::min<size_t>(slow.size(), 3); ++i) finding.Cite(slow[i]->source);
  const std::optional<InterfaceAddress> card = PlanInterfaces(probe)[host.value_or(worst.from)].best;
  if (host) BlameHost(probe, probe.hosts[*host].index, finding);
  if (host && card && card->megabits > 0) {
    summary += fmt::format(" Its card {} runs at {}.", card->interface, FormatBitsPerSecond(card->megabits * 1e6));
    finding.Cite(card->source);
  }
  const std::string name = Operand(card ? card->interface : "", "INTERFACE");
  finding.Because(summary + " An all-reduce goes at the pace of its slowest hop.")
      .Fix(fmt::format("Try another cable and switch port on {}. There, these show the agreed speed and any shaping:",
                       probe.hosts[host.value_or(worst.from)].name),
           {"ethtool " + name, "tc qdisc show dev " + name});
  return true;
}

bool CheckForecast(const Study& study, const Probe& probe, Findings& out) {
  const std::optional<Forecast> forecast = ForecastOnProbedHosts(study, probe);
  if (!forecast || forecast->withheld || !(forecast->predictions[0].efficiency < kPoorEfficiency)) return false;
  const Prediction& plain = forecast->predictions[0];
  const Prediction& compressed = forecast->predictions.back();
  const Transfer& slowest = *std::ranges::min_element(probe.links, {}, &Transfer::bits_per_second);
  out.Add(nullptr, true,
          fmt::format("{} would give {:.2f}x the throughput of {}. The network is the limit.",
                      Plural(plain.hosts, "host"), *plain.speedup, Plural(forecast->known_ranks, "rank")))
      .Because(fmt::format("{} of gradients at {} would make a step of {} take {}.",
                           FormatBytes(*forecast->gradient_bytes), FormatBitsPerSecond(slowest.bits_per_second),
                           FormatSeconds(*forecast->known_step_seconds), FormatSeconds(*plain.step_seconds)))
      .Costs(1 - *plain.efficiency)
      .Cite(slowest.source)
      .Fix(fmt::format("Get a faster link. Or compress the exchange, which is lossy but unbiased, and expect {:.2f}x:",
                       *compressed.speedup),
           {"paceline run --compress auto -- YOUR_LAUNCH_COMMAND"});
  return true;
}

void CheckAgainstCards(const Probe& probe, Findings& out) {
  const std::vector<HostPlan> plans = PlanInterfaces(probe);
  for (const Transfer& link : probe.links) {
    if (!plans[link.from].best || !plans[link.to].best || !link.was_alone) continue;
    const double megabits = std::min(plans[link.from].best->megabits, plans[link.to].best->megabits);
    if (megabits > kFastestJudgedCardMegabits || link.bits_per_second >= kSmallShareOfCard * megabits * 1e6) continue;
    out.Add(nullptr, false, "The link carries far less than the hosts' cards could.")
        .Because(fmt::format("Both cards run at {} or more, but only {} arrives.", FormatBitsPerSecond(megabits * 1e6),
                             FormatBitsPerSecond(link.bits_per_second)))
        .Cite(link.source)
        .Cite(plans[link.to].best->source)
        .Fix("Look for a slower switch or router on the way, or other traffic. A direct cable rules both out.");
    return;
  }
}

}  // namespace

void CheckProbedLinks(const Study& study, const Probe& probe, Findings& out) {
  if (!CheckOutliers(probe, out) && !CheckForecast(study, probe, out)) CheckAgainstCards(probe, out);
}

}  // namespace paceline
