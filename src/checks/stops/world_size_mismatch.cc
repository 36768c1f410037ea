#include <algorithm>
#include <map>

#include "base/text.h"
#include "checks/probed.h"
#include "checks/registry.h"

namespace paceline {
namespace {

constexpr Explanation kExplanation = {
    .id = "world-size-mismatch",
    .kind = FindingKind::kStops,
    .title = "Fewer ranks join than the job waits for",
    .detects =
        "Fewer members announce themselves than the world size, two claim one rank or host index, the hosts disagree "
        "on the size, or an sbatch script starts one task where it asks for many.",
    .why =
        "The group forms only when exactly the ranks 0 to N-1 have joined. Until then, those that came wait in "
        "silence.",
    .fix =
        "Start the command on every host with the same counts and a different index. Under Slurm, start it with srun, "
        "with as many tasks on a node as the trainer expects.",
    .not_when = "The log is one host's share of a job that trains.",
};

constexpr std::string_view kHeadline = "The job cannot start: the ranks that join are not those that it waits for.";
constexpr std::string_view kFix =
    "Start the command once on every host, with the same host and rank counts, and with --node-rank 0, 1, ... in turn. "
    "Under Slurm, put "
    "srun before it and match --ntasks-per-node to the trainer's devices.";

FindingBuilder Add(const RunAnalysis& run, bool decides, std::string summary, Findings& out) {
  return out.Add(&run, decides, std::string(kHeadline)).Because(std::move(summary)).Fix(std::string(kFix));
}

bool CheckCommands(const RunAnalysis& run, Findings& out) {
  const std::vector<Fact<Launch>>& launches = run.facts.Of<Launch>();
  for (size_t i = 1; i < launches.size(); ++i) {
    const Launch& a = launches[0].value;
    const Launch& b = launches[i].value;
    const bool same_index = a.hosts > 1 && a.host_index >= 0 && a.host_index == b.host_index;
    if (!same_index && (a.hosts == b.hosts || a.hosts < 0 || b.hosts < 0)) continue;
    // The same command may simply have been pasted twice.
    if (!run.Failed() && launches[0].source.file == launches[i].source.file) continue;
    Add(run, true,
        same_index ? fmt::format("Two hosts are started with index {}.", a.host_index)
                   : fmt::format("One command counts {} and another {}.", Plural(a.hosts, "host"), b.hosts),
        out)
        .Cite(&launches[0])
        .Cite(&launches[i])
        .Cite(run.facts.Find(EventKind::kMembersMissing));
    return true;
  }
  return false;
}

bool CheckClaims(const RunAnalysis& run, Findings& out) {
  std::map<int, const Fact<Member>*> claims;
  for (const Fact<Member>& member : run.facts.Of<Member>()) {
    if (member.value.of_subgroup || member.value.group_size < 2) continue;
    const Fact<Member>* first = claims.empty() ? &member : claims.begin()->second;
    const auto [claim, is_new] = claims.try_emplace(member.scope.rank, &member);
    const Fact<Member>* rival = claim->second;
    // A process may announce itself twice, but not in the same words.
    const bool is_repeat =
        !is_new && (rival->source.text == member.source.text || rival->source.file != member.source.file ||
                    rival->scope.host != member.scope.host || rival->scope.task != member.scope.task);
    if (!is_repeat && first->value.group_size == member.value.group_size) continue;
    Add(run, true,
        is_repeat ? fmt::format("Two processes claim rank {}.", member.scope.rank)
                  : fmt::format("One process expects {} ranks and another {}.", first->value.group_size,
                                member.value.group_size),
        out)
        .Cite(is_repeat ? rival : first)
        .Cite(&member);
    return true;
  }
  return false;
}

void CheckRanksPresent(const RunAnalysis& run, Findings& out) {
  const auto* missing = run.facts.Find(EventKind::kMembersMissing);
  const auto* script = run.facts.Find(EventKind::kBatchScript);
  const Fact<Launch>* launch = run.launch();
  const bool lacks_srun = script != nullptr && launch != nullptr && !launch->value.on_every_host &&
                          (script->value.number > 1 || script->value.expected > 1) && launch->value.hosts != 1;
  const Fact<Member>* member = nullptr;
  for (const Fact<Member>& fact : run.facts.Of<Member>()) {
    if (!fact.value.of_subgroup && fact.value.group_size > 1) member = &fact;
  }
  const bool too_few = member != nullptr && std::ssize(run.ranks) < member->value.group_size;
  const bool starts_too_few = too_few && run.launched_size && *run.launched_size != member->value.group_size;
  const auto* timeout = run.facts.Find(EventKind::kRendezvousTimeout);
  if (missing == nullptr && !too_few && !lacks_srun && timeout == nullptr) return;
  // Any other failure is reason enough for the silence of the rest.
  const bool only_waited = std::ranges::none_of(run.facts.Of<Event>(), [](const Fact<Event>& event) {
    return event.value.kind >= EventKind::kConnectFailed && event.value.kind < EventKind::kPeerClosed;
  });
  if (missing == nullptr && !only_waited) return;

  std::string summary = "The rendezvous timed out before every rank had come.";
  if (too_few)
    summary = fmt::format("Only {} of {} ranks announce themselves.", run.ranks.size(), member->value.group_size);
  if (missing != nullptr && missing->value.expected > 0)
    summary = fmt::format("Only {} of {} joined.", missing->value.number, missing->value.expected);
  if (lacks_srun)
    summary = (too_few || missing != nullptr ? summary + " " : "") +
              "sbatch runs its script on one node only, and the command has no srun before it.";
  if (starts_too_few) summary += fmt::format(" The command starts {}.", *run.launched_size);
  const bool is_seen = missing != nullptr || too_few || timeout != nullptr;
  Add(run, missing != nullptr || (is_seen && (lacks_srun || starts_too_few)), summary, out)
      .Cite(missing)
      .Cite(timeout)
      .Cite(too_few ? member : nullptr)
      .Cite(lacks_srun ? script : nullptr)
      .Cite(launch);
}

void CheckRun(const Study& /*study*/, const RunAnalysis& run, Findings& out) {
  if (run.Trains()) return;
  if (const auto* event = run.facts.Find(EventKind::kRankCountDisagrees)) {
    Add(run, true, "NCCL was given different rank counts, or one rank twice.", out).Cite(event);
    return;
  }
  const bool all_joined = run.facts.Has(EventKind::kGroupUp) || run.facts.Has(EventKind::kNcclInitComplete) ||
                          !run.facts.Of<Call>().empty();
  if (!all_joined && !CheckCommands(run, out) && !CheckClaims(run, out)) CheckRanksPresent(run, out);
}

void CheckProbe(const Study& /*study*/, const Probe& probe, Findings& out) {
  const ProbedHost& leader = probe.hosts[0];
  if (leader.rendezvous != Contact::kOk) return;
  std::map<int, const ProbedHost*> by_index;
  std::vector<std::string> sentences;
  std::vector<Source> evidence;
  for (const ProbedHost& host : probe.hosts) {
    const ProbedHost* rival = by_index.try_emplace(host.index, &host).first->second;
    if (rival != &host) {
      sentences.push_back(
          fmt::format("Duplicate rank: {} and {} both have node rank {}.", rival->name, host.name, host.index));
      evidence.insert(evidence.end(), {rival->source, host.source});
    } else if (host.expected_hosts != probe.expected_hosts) {
      sentences.push_back(fmt::format("The host counts differ: {} expects {} and {} expects {}.", leader.name,
                                      probe.expected_hosts, host.name, host.expected_hosts));
      evidence.insert(evidence.end(), {leader.source, host.source});
    }
  }
  std::vector<int> missing;
  for (int index = 0; index < probe.expected_hosts; ++index) {
    if (!by_index.contains(index)) missing.push_back(index);
  }
  const bool only_missing = sentences.empty();
  if (only_missing && missing.empty()) return;
  if (!missing.empty())
    sentences.push_back(fmt::format("Missing: node {}. {} of {} hosts came.", DescribeRanks(missing),
                                    probe.hosts.size(), probe.expected_hosts));
  FindingBuilder finding =
      out.Add(nullptr, true,
              only_missing ? fmt::format("The job cannot start: node {} never came.", DescribeRanks(missing))
                           : "The job cannot start: the hosts disagree on who is who.");
  for (const Source& source : evidence) finding.Cite(source);
  for (const int index : only_missing ? missing : std::vector<int>()) BlameHost(probe, index, finding);
  finding.Because(Join(sentences, " "))
      .Cite(probe.source)
      .Fix(only_missing ? "Start the probe there too, or wait longer with --timeout. If it runs there, its own report "
                          "says which step failed."
                        : "Give every host the same --nnodes, and --node-rank 0, 1, ... in turn.");
}

}  // namespace

Check WorldSizeMismatchCheck() {
  return {.explanation = kExplanation,
          .explains = {"stuck-rank", "not-distributed"},
          .check_run = CheckRun,
          .check_probe = CheckProbe};
}

}  // namespace paceline
