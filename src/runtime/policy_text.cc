#include "runtime/policy_text.h"

#include <cmath>

namespace paceline {
namespace {

std::string Milliseconds(double seconds) { return std::to_string(std::lround(seconds * 1000)) + " ms"; }

std::string NameOf(Method method) {
  if (IsLossy(method)) return DescribeBits(method);
  return method == Method::kStock ? "DDP's own exchange" : "exact sums inside each host";
}

}  // namespace

std::string Announce(const Policy& policy) {
  const std::string text = "Gradients cross between hosts " + Describe(policy.method) + ", " + ReasonOf(policy);
  if (policy.reason != Reason::kWon && policy.reason != Reason::kAsFast) return text + ".";
  return text + ": " + Milliseconds(policy.own_seconds) + " a step against " + Milliseconds(policy.rival_seconds) +
         " with " + NameOf(policy.rival) + ".";
}

std::string ReasonOf(const Policy& policy) {
  switch (policy.reason) {
    case Reason::kStarting: return "while the first steps are measured";
    case Reason::kAsked:
      if (ErrorShareOf(policy, policy.method) <= SpecOf(policy.method).largest_error_share) return "as asked";
      return "as asked, though the codec's error is large beside the gradients' own spread between hosts; more bits "
             "would be safer";
    case Reason::kHidden: return "since backward hides them";
    case Reason::kNoExactGain: return "since summing inside each host first would gain little";
    case Reason::kWon: return "since that proved faster";
    case Reason::kAsFast: return "since that proved as fast";
    case Reason::kLost: return "since a trial of " + NameOf(policy.rival) + " did not shorten the step enough";
    case Reason::kErrorNearsSpread:
      return "since with fewer bits the codec's error neared the gradients' own spread between hosts";
  }
  return "";
}

}  // namespace paceline
