#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

namespace paceline {

// How gradients cross between hosts. The numbers are bits a value, and are part of the recording's format.
enum class Method {
  kStock = 0,   // One all-reduce among all ranks, as DDP does.
  kExact = 32,  // Summed inside each host first, as all below are.
  k16Bits = 16,
  k8Bits = 8,
  k6Bits = 6,
  k4Bits = 4,
  k2Bits = 2,
  k1Bit = 1,
};

enum class CodecId { kNone, kRounding, kRotation };

struct MethodSpec {
  Method id;
  CodecId codec = CodecId::kNone;
  double wire_bits = 32;             // Of a value, with its share of the scales.
  double cpu_seconds_per_byte = 0;   // Of gradient: to encode it, and to decode two hosts' messages.
  double error_variance = 0;         // Of one encoding of typical gradients, over their mean square.
  double largest_error_share = 0;    // `auto` leaves it when its error passes this share of the gradients' own spread.
  std::optional<double> loss_share;  // By which it raised the transformer's held-out loss in bench/quality.
  bool is_option = false;            // Of `--compress`.
};

// From the most bits to the fewest. The rotation's error is large even at best, so its limits are wider.
constexpr std::array<MethodSpec, 8> kMethods = {{
    {Method::kStock},
    {Method::kExact},
    {Method::k16Bits, CodecId::kRounding, 16.25, 1 / 5e9, 1.5e-9, 0.5, std::nullopt, true},
    {Method::k8Bits, CodecId::kRounding, 8.25, 1 / 5e9, 1e-4, 0.5, std::nullopt, true},
    {Method::k6Bits, CodecId::kRounding, 6.25, 1 / 5e9, 1.6e-3, 0.5},
    {Method::k4Bits, CodecId::kRounding, 4.25, 1 / 5e9, 0.03, 0.5, 0.0016, true},
    {Method::k2Bits, CodecId::kRotation, 2.0625, 1 / 3e9, 0.133, 0.9, 0.0084, true},
    {Method::k1Bit, CodecId::kRotation, 1.0625, 1 / 3e9, 0.571, 1.25, 0.0253, true},
}};

// Advice counts on no fewer bits, since only a run shows whether `auto` may go there.
constexpr Method kFewestAdvised = Method::k4Bits;

constexpr size_t RowOf(Method method) {
  return std::ranges::find(kMethods, method, &MethodSpec::id) - kMethods.begin();
}
constexpr const MethodSpec& SpecOf(Method method) { return kMethods[RowOf(method)]; }
constexpr int BitsOf(Method method) { return method == Method::kStock ? 32 : static_cast<int>(method); }
constexpr bool IsLossy(Method method) { return SpecOf(method).codec != CodecId::kNone; }

inline std::string DescribeBits(Method method) {
  return std::to_string(BitsOf(method)) + (BitsOf(method) == 1 ? " bit" : " bits");
}

// Completes "gradients cross between hosts ...".
inline std::string Describe(Method method) {
  if (IsLossy(method)) return "at " + DescribeBits(method);
  return method == Method::kStock ? "exactly" : "exactly, summed inside each host first";
}

// What the user allows: `--fix` alone, `--compress auto`, or the number of a method that is an option.
enum class Compression : int { kNone = 0, kAuto = -1 };

constexpr Compression Fixed(Method method) { return static_cast<Compression>(method); }
constexpr std::optional<Method> FixedMethodOf(Compression compression) {
  return static_cast<int>(compression) > 0 ? std::optional(static_cast<Method>(compression)) : std::nullopt;
}

inline std::string NameOf(Compression compression) {
  if (compression == Compression::kNone) return "";
  return compression == Compression::kAuto ? "auto" : std::to_string(static_cast<int>(compression));
}

struct MethodUse {
  Method method = Method::kStock;
  double steps = 0;
  std::optional<double> step_seconds;  // The mean, outside trials and warm-up.
};

// What `--fix` or `--compress` did to a job.
struct AppliedFix {
  std::string asked;                 // The option, as typed.
  std::vector<std::string> changes;  // As they were printed: what was changed, and what was left alone and why.
  Method method = Method::kStock;    // The last in use.
  std::string reason;

  std::optional<double> since_step;
  // The median step before the first change of method, and since the last.
  std::optional<double> before_seconds;
  std::optional<double> after_seconds;
  std::optional<double> error_share;  // The codec's error over the gradients' own spread between hosts.

  std::vector<MethodUse> uses;    // In the order of kMethods.
  double trial_steps = 0;         // Those of `uses` in which a method was on trial.
  std::optional<double> speedup;  // Of the whole run after warm-up, over the latest steps of DDP's own exchange.
  std::optional<double> expected_loss_share;
};

}  // namespace paceline
