#include "runtime/exchange_policy.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace paceline {
namespace {

constexpr double kHopelessErrorShare = 100;
constexpr int kSettlingRounds = 30;
constexpr int kUntimedRounds = 2;  // Of a trial: one warms the candidate up, and one carries the measurements.
constexpr int kWindowRounds = 5;
constexpr int kShortestRest = 8;
constexpr int kLongestRest = 64;
constexpr int kLongestRestAsAsked = 256;
constexpr double kChangedStepShare = 0.2;
constexpr double kTieMargin = 0.8;  // Of a worthwhile gain. A tie is less, so that noise does not swap two methods.
constexpr double kMostLostInTie = 0.045;  // With twice the noise, so that a wild trial shows no tie.
constexpr double kSmallestExploredGain = 0.01;
constexpr double kHiddenShare = 0.015;  // A shorter wait is mostly fixed costs, and says little of the link.

// Trials take this share of a long run. One that promises much may borrow from the rounds to come.
constexpr double kTrialShare = 0.012;
constexpr double kMostCredit = 4;
constexpr double kDebtAfterChange = 24;
constexpr double kDebtForWholeGain = 200;

// What the replay makes of a typical round under the method in use.
struct Outlook {
  RoundSummary round;
  MethodSeconds seconds;
  MethodSet useful;

  double GainOf(Method to, Method from) const { return std::log(seconds[RowOf(from)] / seconds[RowOf(to)]); }
};

Workload WorkloadOf(const RoundSummary& round, double work) {
  const double measured_work = std::max(round.seconds - round.exposed, round.lead[0]);
  Workload workload;
  RankCycle rank{.work = work};
  for (int part = 0; part < RoundSummary::kParts; ++part) {
    workload.layout.bytes.push_back(round.burst_bytes / RoundSummary::kParts);
    workload.layout.marked.push_back(part);
    rank.ready.push_back(work * (1 - round.lead[part] / measured_work));
  }
  workload.cycles.push_back(
      {.ranks = {rank}, .exchanges = round.bytes / round.burst_bytes, .measured_seconds = work + round.exposed});
  return workload;
}

// Fits the link's rate to the round's wait. On CPUs the round's work also holds the codec and the sockets, which
// another method would change, so the model's figure for them is taken out.
Outlook OutlookOf(const Policy& policy, const RoundSummary& round) {
  constexpr double kLeastOwnWork = 0.5;
  const JobShape shape{policy.set_up.hosts, policy.set_up.ranks, round.bytes / round.values,
                       round.small_values / round.values};
  const double work = std::max(round.seconds - round.exposed, round.lead[0]);
  Workload workload = WorkloadOf(round, work);
  const Cluster cluster = FitRate(workload, WithMethod({.ranks = 2, .bucket_bytes = 0}, policy.method, shape));
  if (policy.set_up.computes_on_cpus != 0) {
    workload.on_gpu = workload.has_spare_cpu = false;
    const double counted_twice = MeanStepSeconds(workload, cluster) - (work + round.exposed);
    workload = WorkloadOf(round, std::max(work - counted_twice, kLeastOwnWork * work));
    workload.on_gpu = workload.has_spare_cpu = false;
  }
  return {round, PredictMethods(workload, cluster, shape), UsefulMethods(policy.set_up.compression, shape)};
}

void LearnErrors(Policy& policy, std::span<const RoundSummary> rounds, std::span<const ErrorSample> errors) {
  if (const std::optional<double> share = NoiseShareOf(rounds, policy.set_up.ranks))
    policy.noise_share = policy.noise_share < 0 ? *share : std::midpoint(policy.noise_share, *share);
  ErrorSample sum;
  for (const ErrorSample& sample : errors) sum = {sum.error + sample.error, sum.values + sample.values};
  if (std::isfinite(sum.error + sum.values) && sum.error > 0)
    policy.error_variance[RowOf(MethodInRound(policy, policy.resting_rounds - 1))] = sum.error / sum.values;
}

bool IsSafe(const Policy& policy, Method method) {
  const double margin = method == policy.method ? 1 : kEntryMargin;
  if (IsLossy(method) && policy.noise_share < 0) return false;
  return ErrorShareOf(policy, method) <= margin * SpecOf(method).largest_error_share;
}

void NoteChange(Policy& policy, double seconds) {
  policy.usual_seconds = seconds;
  policy.lost.reset();
  policy.rest = 0;
  policy.has_changed = true;
}

Policy Rest(Policy policy) {
  const int longest = policy.reason == Reason::kAsked ? kLongestRestAsAsked : kLongestRest;
  policy.resting_rounds = policy.rest = std::clamp(2 * policy.rest, kShortestRest, longest);
  policy.timed_rounds = kWindowRounds;
  return policy;
}

Policy Try(Policy policy, Method candidate, int pairs) {
  policy.trial = {candidate, pairs};
  policy.last_tried_fewer = RowOf(candidate) > RowOf(policy.method);
  policy.has_changed = false;
  policy.resting_rounds = 1;
  policy.timed_rounds = 2 * pairs;
  return policy;
}

// Returns the typical round of the method that stays.
RoundSummary EndTrial(Policy& policy, std::span<const RoundSummary> rounds) {
  std::vector<double> seconds;
  std::array<std::vector<RoundSummary>, 2> turns;
  for (const RoundSummary& round : rounds) {
    turns[Trial::IsCandidatesTurn(static_cast<int>(seconds.size())) ? 1 : 0].push_back(round);
    seconds.push_back(round.seconds);
  }
  const auto [gain, noise] = CompareTurns(seconds);
  const Trial trial = std::exchange(policy.trial, {});
  const bool is_fewer = RowOf(trial.candidate) > RowOf(policy.method);
  // More bits are tried again and again, and seldom are faster, so one standard error would let luck decide.
  const bool is_faster = gain > std::max(WorthwhileGain(policy.method), is_fewer ? noise : 3 * noise);
  const double loss = policy.given_up - gain;
  const bool is_as_fast = !is_fewer && loss < kTieMargin * WorthwhileGain(trial.candidate) &&
                          std::max(loss, 0.0) + 2 * noise < kMostLostInTie;
  const bool is_safe = ErrorShareOf(policy, trial.candidate) <= SpecOf(trial.candidate).largest_error_share;
  const bool wins = is_safe && (is_faster || is_as_fast);
  const RoundSummary kept = TypicalRound(turns[wins ? 1 : 0]);
  policy.trial_credit -= (trial.pairs + kUntimedRounds) * std::max(1.0, std::exp(-gain));
  if (!wins) {
    policy.lost.set(RowOf(trial.candidate));
    // A method that has won a trial keeps that as its reason.
    if (policy.reason == Reason::kWon || policy.reason == Reason::kAsFast) return kept;
  }
  policy.reason = !wins       ? is_safe ? Reason::kLost : Reason::kErrorNearsSpread
                  : is_faster ? Reason::kWon
                              : Reason::kAsFast;
  policy.rival = wins ? std::exchange(policy.method, trial.candidate) : trial.candidate;
  policy.own_seconds = kept.seconds;
  policy.rival_seconds = kept.seconds * std::exp(wins ? gain : -gain);
  if (wins) {
    const MethodSet lost = policy.lost;
    NoteChange(policy, kept.seconds);
    // What a tie has given up is not won back by another trial, until the job changes.
    policy.lost =
        lost | (is_faster ? MethodSet().set(RowOf(policy.rival)) : ~MethodSet() << (RowOf(policy.method) + 1));
    policy.given_up = is_faster ? 0 : std::max(0.0, policy.given_up - gain);
  }
  return kept;
}

// The replay cannot see a machine's own costs, nor how much more a link could hide. So where it sees no clear gain,
// the next method up and the fastest one down get trials too.
std::optional<Method> AlternativeToTry(const Policy& policy, const Outlook& outlook, MethodSet methods) {
  if (!IsLossy(policy.method)) return std::nullopt;
  std::optional<Method> more;
  Method fastest = policy.method;
  for (size_t row = 0; row < kMethods.size(); ++row) {
    if (!methods[row]) continue;
    if (row < RowOf(policy.method)) more = kMethods[row].id;
    if (row > RowOf(policy.method) && outlook.GainOf(kMethods[row].id, fastest) >= kSmallestExploredGain)
      fastest = kMethods[row].id;
  }
  std::optional<Method> fewer = fastest == policy.method ? std::nullopt : std::optional(fastest);
  const bool shows_link = outlook.round.exposed > kHiddenShare * outlook.round.seconds;
  if (more && shows_link && outlook.GainOf(fastest, *more) > WorthwhileGain(*more)) more.reset();
  if (!policy.has_changed) return more && (policy.last_tried_fewer || !fewer) ? more : fewer;
  if (more && policy.lost[RowOf(*more)]) more.reset();
  if (fewer && policy.lost[RowOf(*fewer)]) fewer.reset();
  return more && (policy.reason == Reason::kAsFast || !fewer) ? more : fewer;
}

Policy Reconsider(Policy policy, const Outlook& outlook) {
  MethodSet safe = outlook.useful;
  for (const MethodSpec& spec : kMethods) safe[RowOf(spec.id)] = safe[RowOf(spec.id)] && IsSafe(policy, spec.id);
  if (!IsSafe(policy, policy.method)) {
    policy.method = ChooseMethod(outlook.seconds, safe);
    policy.reason = Reason::kErrorNearsSpread;
    NoteChange(policy, 0);
    return Rest(policy);
  }
  MethodSet promising = safe & ~policy.lost;
  for (size_t row = RowOf(policy.method); row < kMethods.size(); ++row) {
    if (outlook.GainOf(kMethods[row].id, policy.method) <= WorthwhileGain(policy.method)) promising.reset(row);
  }
  const Method best = ChooseMethod(outlook.seconds, promising.set(RowOf(policy.method)));
  const bool is_news = best != policy.method && (IsLossy(policy.method) || RowOf(best) > RowOf(policy.method));
  if (const std::optional<Method> candidate = is_news ? best : AlternativeToTry(policy, outlook, safe)) {
    const double gain = is_news ? outlook.GainOf(best, policy.method) : 0;
    const double debt = std::max(policy.has_changed ? kDebtAfterChange : 0, kDebtForWholeGain * std::min(gain, 1.0));
    // Only a clear gain is worth going on past the first steps with no rest.
    const int left = (kSettlingRounds - static_cast<int>(policy.rounds) - kUntimedRounds) / 2;
    const int pairs = left >= 4 ? std::min(left, PairsToShow(gain)) : PairsToShow(gain);
    const bool is_due = left >= 4 || policy.is_trial == 0 || pairs == kFewestPairs;
    if (!is_due) return Rest(policy);
    if (policy.trial_credit >= -debt) return Try(policy, *candidate, pairs);
  }
  policy.has_changed = false;
  if (policy.reason == Reason::kStarting) {
    policy.reason = policy.set_up.compression == Compression::kNone                  ? Reason::kNoExactGain
                    : ChooseMethod(outlook.seconds, outlook.useful) == policy.method ? Reason::kHidden
                                                                                     : Reason::kErrorNearsSpread;
  }
  return Rest(policy);
}

}  // namespace

Policy StartPolicy(const ExchangeSetUp& set_up) {
  Policy policy{.set_up = set_up};
  std::ranges::transform(kMethods, policy.error_variance.begin(), &MethodSpec::error_variance);
  if (const std::optional<Method> fixed = FixedMethodOf(set_up.compression)) {
    policy.method = *fixed;
    policy.reason = Reason::kAsked;
  }
  return policy;
}

Method MethodInRound(const Policy& policy, int round) {
  if (policy.trial.pairs == 0) return policy.method;
  const int timed = round - policy.resting_rounds;
  const bool is_candidates = timed < 0                     ? true
                             : timed < policy.timed_rounds ? Trial::IsCandidatesTurn(timed)
                                                           : policy.trial.pairs == kFewestPairs;
  return is_candidates ? policy.trial.candidate : policy.method;
}

Policy UpdatePolicy(Policy policy, std::span<const RoundSummary> rounds, std::span<const ErrorSample> errors) {
  std::vector<RoundSummary> merged;
  for (int round = 0; round < policy.timed_rounds; ++round) {
    std::vector<RoundSummary> ranks;
    for (size_t i = round; i < rounds.size(); i += policy.timed_rounds) ranks.push_back(rounds[i]);
    merged.push_back(MergeRanks(ranks));
  }
  LearnErrors(policy, merged, errors);
  if (policy.reason == Reason::kAsked) return Rest(policy);

  const int passed = policy.resting_rounds + policy.timed_rounds + 1;
  policy.rounds += passed;
  policy.trial_credit = std::min(policy.trial_credit + kTrialShare * passed, kMostCredit);
  const RoundSummary round = policy.is_trial != 0 ? EndTrial(policy, merged) : TypicalRound(merged);
  if (policy.usual_seconds == 0) {
    policy.usual_seconds = round.seconds;
  } else if (policy.is_trial == 0 && std::abs(std::log(round.seconds / policy.usual_seconds)) > kChangedStepShare) {
    NoteChange(policy, round.seconds);
    policy.given_up = 0;
  }
  policy = round.burst_bytes > 0 && round.values > 0 && round.seconds > 0 ? Reconsider(policy, OutlookOf(policy, round))
                                                                          : Rest(policy);
  policy.is_trial = policy.trial.pairs > 0 ? 1 : 0;
  return policy;
}

double ErrorShareOf(const Policy& policy, Method method) {
  if (policy.noise_share < 0) return 0;
  return std::min(ErrorShare(policy.error_variance[RowOf(method)], policy.noise_share, policy.set_up.hosts),
                  kHopelessErrorShare);
}

}  // namespace paceline
