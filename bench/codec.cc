// The codec's speed on one core, in bytes of fp32 gradient a second, on buffers far larger than the caches.

#include <benchmark/benchmark.h>

#include <cstring>
#include <random>
#include <string>

#include "codec/cpu_codec.h"
#include "codec/layout.h"

namespace paceline {
namespace {

constexpr int64_t kValues = 64 << 20;

struct Buffers {
  std::vector<float> values = std::vector<float>(kValues);
  std::vector<float> decoded = std::vector<float>(kValues);
  std::vector<unsigned char> wire = std::vector<unsigned char>(kValues * 5);
};

template <typename Work>
void Add(const std::string& name, const Work& work) {
  benchmark::RegisterBenchmark(name.c_str(), [work](benchmark::State& state) {
    while (state.KeepRunning()) {
      work();
      benchmark::ClobberMemory();
    }
    state.counters["fp32_bytes"] = {kValues * sizeof(float), benchmark::Counter::kIsIterationInvariantRate};
  })->Unit(benchmark::kMillisecond);
}

void AddCodec(const CpuCodec& codec, int bits, Buffers& buffers) {
  const Shard shard = CutIntoShards({&kValues, 1}, bits, 1)[0];
  const std::string name = std::string(codec.name) + "/" + std::to_string(bits) + "-bit/";
  Add(name + "encode",
      [=, &buffers] { codec.encode(shard.segments, buffers.values.data(), kFloat32, 1, buffers.wire.data()); });
  for (const int count : {1, 2}) {
    Add(name + (count == 1 ? "decode" : "decode-sum-of-2"), [=, &buffers] {
      codec.decode_sum(shard.segments, {buffers.wire.data(), shard.wire_bytes, count, 1}, kFloat32,
                       buffers.decoded.data());
    });
  }
}

}  // namespace
}  // namespace paceline

int main(int argc, char** argv) {
  using namespace paceline;
  Buffers buffers;
  std::mt19937 generator(1);
  std::normal_distribution<float> normal;
  for (float& value : buffers.values) value = normal(generator);

  Add("memcpy", [&] { std::memcpy(buffers.decoded.data(), buffers.values.data(), kValues * sizeof(float)); });
  for (const int bits : {1, 2, 4, 6, 8, 16}) AddCodec(VectorCodecs()[0], bits, buffers);
  for (size_t slower = 1; slower < VectorCodecs().size(); ++slower) {
    for (const int bits : {2, 4}) AddCodec(VectorCodecs()[slower], bits, buffers);
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
