// The C ABI of the codec and the policy, which python/paceline/agent/fix loads. No exception crosses it: a function
// that returns text returns null for success, and else the error, valid until the thread's next call.

#include <algorithm>

#include "codec/cpu_codec.h"
#include "codec/cuda_codec.h"
#include "codec/layout.h"
#include "host/host_facts.h"
#include "runtime/exchange_policy.h"
#include "runtime/policy_text.h"
#include "simulator/exchange_method.h"

using namespace paceline;

namespace {

thread_local std::string returned_text;

template <typename Call>
const char* Guarded(Call call) noexcept {
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    returned_text = error.what();
    return returned_text.c_str();
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// A shard as the agent holds it. The segments are on the device that runs the codec.
struct PacelineShard {
  Segment* segments;
  int64_t count;
  int64_t blocks;
  int64_t begin;
  int64_t end;
  int64_t wire_bytes;
};

int64_t paceline_small_tensor_values() noexcept { return kSmallTensorValues; }
double paceline_bucket_bytes(double gradient_bytes) noexcept { return OverlapBucketBytes(gradient_bytes); }
bool paceline_overlap_pays_on_cpus(double gradient_bytes, double bytes_per_second) noexcept {
  return OverlapPaysOnCpus(gradient_bytes, bytes_per_second);
}
double paceline_usable_cpus() noexcept { return UsableCpus(); }

// Each of the shards comes with room for as many segments as there are tensors.
const char* paceline_cut(const int64_t* tensor_values, int64_t tensors, int bits, PacelineShard* shards,
                         int count) noexcept {
  return Guarded([&] {
    for (const Shard& shard : CutIntoShards({tensor_values, static_cast<size_t>(tensors)}, bits, count)) {
      std::ranges::copy(shard.segments, shards->segments);
      *shards = {shards->segments, std::ssize(shard.segments), shard.blocks, shard.begin, shard.end, shard.wire_bytes};
      ++shards;
    }
  });
}

// The codec is never freed.
const char* paceline_open_cuda(const char* driver, const char* nvrtc, int device, const CudaCodec** codec) noexcept {
  return Guarded([&] { *codec = new CudaCodec(driver, nvrtc, device); });
}

// With no `cuda`, these two run on the CPU.
const char* paceline_encode(const CudaCodec* cuda, void* stream, const PacelineShard* shard, const void* values,
                            ValueType type, unsigned seed, unsigned char* wire) noexcept {
  return Guarded([&] {
    if (cuda != nullptr)
      return cuda->Encode({shard->segments, shard->count, shard->blocks}, values, type, Mix(seed), wire, stream);
    VectorCodecs()[0].encode({shard->segments, static_cast<size_t>(shard->count)}, values, type, Mix(seed), wire);
  });
}

const char* paceline_decode_sum(const CudaCodec* cuda, void* stream, const PacelineShard* shard,
                                const unsigned char* wire, int64_t stride, int count, float factor, void* values,
                                ValueType type) noexcept {
  return Guarded([&] {
    const Sources sources{wire, stride, count, factor};
    if (cuda != nullptr)
      return cuda->DecodeSum({shard->segments, shard->count, shard->blocks}, sources, type, values, stream);
    VectorCodecs()[0].decode_sum({shard->segments, static_cast<size_t>(shard->count)}, sources, type, values);
  });
}

int64_t paceline_policy_bytes() noexcept { return sizeof(Policy); }
int64_t paceline_round_bytes() noexcept { return sizeof(RoundSummary); }

void paceline_start_policy(Compression compression, int hosts, int ranks, int computes_on_cpus,
                           Policy* policy) noexcept {
  *policy = StartPolicy({compression, hosts, ranks, computes_on_cpus});
}

Method paceline_method_in_round(const Policy* policy, int round) noexcept { return MethodInRound(*policy, round); }

void paceline_summarize_round(const BucketTiming* buckets, int64_t count, double seconds,
                              RoundSummary* round) noexcept {
  *round = SummarizeRound({buckets, static_cast<size_t>(count)}, seconds);
}

const char* paceline_update_policy(Policy* policy, const RoundSummary* rounds, const ErrorSample* errors) noexcept {
  const auto ranks = static_cast<size_t>(policy->set_up.ranks);
  return Guarded([&] { *policy = UpdatePolicy(*policy, {rounds, ranks * policy->timed_rounds}, {errors, ranks}); });
}

double paceline_error_share(const Policy* policy) noexcept { return ErrorShareOf(*policy, policy->method); }

// Returns the announcement and the reason, with a tab between.
const char* paceline_describe_policy(const Policy* policy) noexcept {
  Guarded([&] { returned_text = Announce(*policy) + "\t" + ReasonOf(*policy); });
  return returned_text.c_str();
}

}  // extern "C"
#pragma GCC visibility pop
