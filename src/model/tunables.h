#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

// The settings that `paceline tune` tries and `paceline run --tuned` applies. docs/tune.md describes each.

namespace paceline {

// What a setting may do to a job's losses, in rising order.
enum class Effect { kNone, kRounding, kLossy };

struct Tunable {
  enum class Kind { kCount, kSwitch, kChoice, kInterface };

  const char* name;
  Kind kind;
  Effect effect = Effect::kNone;
  bool needs_votes = false;  // The ranks must agree on it, as on `--fix`.
  int least = 0;
  int most = 0;
  std::string_view choices;
};

namespace tunable {

using enum Tunable::Kind;

constexpr Tunable kWorkers{"loader_workers", kCount, Effect::kNone, false, 0, 256};
constexpr Tunable kPrefetch{"loader_prefetch", kCount, Effect::kNone, false, 1, 64};
constexpr Tunable kPersistentWorkers{"persistent_workers", kSwitch};
constexpr Tunable kPinMemory{"pin_memory", kSwitch};
constexpr Tunable kThreads{"threads", kCount, Effect::kRounding, false, 1, 1024};
constexpr Tunable kAffinity{"cpu_affinity", kSwitch};
constexpr Tunable kBucket{"bucket_mb", kCount, Effect::kRounding, true, 1, 1024};
constexpr Tunable kSumInsideHosts{"sum_inside_hosts", kSwitch, Effect::kRounding, true};
constexpr Tunable kCacheShards{"cache_shards", kSwitch, Effect::kRounding, true};
constexpr Tunable kDeferGradients{"defer_gradients", kSwitch, Effect::kRounding, true};
constexpr Tunable kGlooInterface{"gloo_interface", kInterface};
constexpr Tunable kNcclInterface{"nccl_interface", kInterface};
constexpr Tunable kSocketThreads{"nccl_socket_threads", kCount, Effect::kNone, false, 1, 16};
constexpr Tunable kAlgorithm{"nccl_algorithm", kChoice, Effect::kRounding, false, 0, 0, "Ring Tree"};
constexpr Tunable kCompress{"compress", kChoice, Effect::kLossy, true, 0, 0, "auto 16 8 4 2 1"};

inline constexpr std::array kAll = {kWorkers,       kPrefetch,      kPersistentWorkers, kPinMemory,   kThreads,
                                    kAffinity,      kBucket,        kSumInsideHosts,    kCacheShards, kDeferGradients,
                                    kGlooInterface, kNcclInterface, kSocketThreads,     kAlgorithm,   kCompress};

}  // namespace tunable

constexpr int kSocketsForThread = 4;  // NCCL allows 64 in all.

// By name. A switch is `true` or `false`.
using TunedSettings = std::map<std::string, std::string>;

// Throws Error for a name or a value that the table does not have.
void CheckSettings(const TunedSettings& settings);
// The largest of any of them.
Effect EffectOf(const TunedSettings& settings);
bool NeedsVotes(const TunedSettings& settings);

// `loader_workers=4 threads=1`, which ParseSettings reads and checks.
std::string FormatSettings(const TunedSettings& settings);
TunedSettings ParseSettings(std::string_view text);

}  // namespace paceline
