#pragma once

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
};

constexpr Method kMethods[] = {Method::kStock, Method::kExact, Method::k16Bits,
                               Method::k8Bits, Method::k6Bits, Method::k4Bits};

constexpr int BitsOf(Method method) { return method == Method::kStock ? 32 : static_cast<int>(method); }
constexpr bool IsLossy(Method method) { return BitsOf(method) < 32; }

// Completes "gradients cross between hosts ...".
inline std::string Describe(Method method) {
  if (IsLossy(method)) return "at " + std::to_string(BitsOf(method)) + " bits";
  return method == Method::kStock ? "exactly" : "exactly, summed inside each host first";
}

// What the user allows: `--fix` alone, `--compress auto`, or a number of bits.
enum class Compression { kNone = 0, kAuto = 1, k16Bits = 16, k8Bits = 8, k4Bits = 4 };

inline std::string NameOf(Compression compression) {
  if (compression == Compression::kNone) return "";
  return compression == Compression::kAuto ? "auto" : std::to_string(static_cast<int>(compression));
}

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
};

}  // namespace paceline
