#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "base/property_test_support.h"
#include "codec/cpu_codec.h"
#include "codec/layout.h"
#include "codec/rotation.h"

namespace paceline {
namespace {

using Bytes = std::vector<unsigned char>;

constexpr int kLossyBits[] = {4, 6, 8, 16};
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Shard OneTensor(int64_t values, int bits) {
  return {0, values, (values + kBlockValues - 1) / kBlockValues, WireBytes(values, bits), {{0, 0, values, 0, bits}}};
}

std::vector<float> RoundTrip(const std::vector<float>& values, int bits, unsigned seed) {
  const Shard shard = OneTensor(std::ssize(values), bits);
  Bytes wire(shard.wire_bytes);
  std::vector<float> decoded(values.size());
  VectorCodecs()[0].encode(shard.segments, values.data(), kFloat32, seed, wire.data());
  VectorCodecs()[0].decode_sum(shard.segments, {wire.data(), 0, 1, 1}, kFloat32, decoded.data());
  return decoded;
}

std::vector<float> Normal(size_t count) {
  std::mt19937 generator(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

// Values of one magnitude, from denormal to overflowing, with some zeros, NaNs, infinities and arbitrary bits.
Bytes AwkwardValues(int64_t count, ValueType type, std::mt19937& generator) {
  const float magnitude = std::ldexp(
      1.0F, type == kFloat16 ? static_cast<int>(generator() % 46) - 28 : static_cast<int>(generator() % 278) - 150);
  const unsigned rarity = generator() % 2 == 0 ? 40 : 4000;
  Bytes values(count * (type == kFloat32 ? 4 : 2));
  for (int64_t i = 0; i < count; ++i) {
    const float odd[] = {0, -0.0F, NAN, kInfinity, -kInfinity, 1e-42F, magnitude, FloatOf(generator())};
    const unsigned pick = generator() % rarity;
    StoreValue(pick < std::size(odd) ? odd[pick] : std::normal_distribution<float>()(generator) * magnitude, type, i,
               values.data());
  }
  return values;
}

TEST(Codec, EveryTargetAgreesWithThePlainOne) {
  ExpectProperty([] {
    std::mt19937 generator(*rc::gen::arbitrary<unsigned>());
    const auto type = static_cast<ValueType>(generator() % 3);
    const int bits = *rc::gen::element(1, 2, 4, 6, 8, 16, kExactBits);
    const int count = 1 + static_cast<int>(generator() % 4);
    const Shard shard = OneTensor(1 + generator() % (IsRotated(bits) ? 1200 : 400), bits);
    const unsigned seed = generator();
    std::vector<Bytes> inputs(count);
    for (Bytes& input : inputs) input = AwkwardValues(shard.end, type, generator);

    const auto run = [&](const CpuCodec& codec) {
      Bytes wire(count * shard.wire_bytes);
      Bytes sum(inputs[0].size());
      for (int source = 0; source < count; ++source)
        codec.encode(shard.segments, inputs[source].data(), type, seed + source,
                     wire.data() + source * shard.wire_bytes);
      codec.decode_sum(shard.segments, {wire.data(), shard.wire_bytes, count, 1.0F / 3}, type, sum.data());
      return std::pair(wire, sum);
    };
    const auto expected = run(PlainCodec());
    for (const CpuCodec& codec : VectorCodecs()) RC_ASSERT(run(codec) == expected);
  });
}

TEST(Codec, ErrsByLessThanOneStepAtAnyMagnitude) {
  for (const int bits : kLossyBits) {
    for (const float magnitude : {1e-25F, 1.0F, 1e37F}) {
      std::vector<float> values = Normal(1001);
      for (float& value : values) value = std::clamp(value, -2.0F, 2.0F) * magnitude;
      const std::vector<float> decoded = RoundTrip(values, bits, 7);
      for (size_t i = 0; i < values.size(); ++i)
        ASSERT_NEAR(decoded[i], values[i], 2.03 * magnitude / Levels(bits)) << bits << " bits, value " << i;
    }
  }
}

TEST(Codec, IsUnbiasedAndItsErrorsDoNotAddUpWithinABlock) {
  constexpr int kTrials = 4000;
  std::vector<float> values(kBlockValues, 0.03F);  // A fifth of a step: rounding to the nearest would lose it.
  values[0] = 1;
  std::vector<double> means(values.size());
  double squared_sums = 0;
  double squares = 0;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    const std::vector<float> decoded = RoundTrip(values, 4, Mix(trial));
    double sum = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      means[i] += decoded[i] / kTrials;
      sum += decoded[i] - values[i];
      squares += std::pow(decoded[i] - values[i], 2);
    }
    squared_sums += sum * sum;
  }
  for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(means[i], values[i], 0.004);
  EXPECT_NEAR(squared_sums / squares, 1, 0.4);
}

TEST(Codec, KeepsZerosAndSpreadsAnOverflowOverItsBlockAlone) {
  for (const int bits : kLossyBits) {
    std::vector<float> values = Normal(size_t{4} * kBlockValues);
    std::fill_n(values.begin(), kBlockValues + 5, 0.0F);
    values[2 * kBlockValues + 3] = kInfinity;
    const std::vector<float> decoded = RoundTrip(values, bits, 3);
    for (size_t i = 0; i < values.size(); ++i) {
      EXPECT_EQ(std::isnan(decoded[i]), i / kBlockValues == 2);
      EXPECT_TRUE(values[i] != 0 || decoded[i] == 0);
    }
  }
}

double SquaredDistance(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            [](double x, double y) { return (x - y) * (x - y); });
}

TEST(Rotation, IsUnbiasedWithTheErrorOfLloydMaxWhateverTheBlocksShape) {
  constexpr unsigned kTrials = 2000;
  std::vector<float> spiky(kRotatedValues);
  spiky[3] = 1;
  spiky[77] = 0.5;
  std::vector<float> tiny = Normal(kRotatedValues);
  for (float& value : tiny) value *= 1e-15F;
  for (const auto& [bits, variance] : {std::pair(2, 0.133), std::pair(1, 0.571)}) {
    for (const std::vector<float>& values : {Normal(kRotatedValues), spiky, tiny, std::vector(kRotatedValues, 1e15F)}) {
      const double squared_norm = SquaredDistance(values, std::vector<float>(values.size()));
      std::vector<float> means(values.size());
      double error = 0;
      for (unsigned trial = 0; trial < kTrials; ++trial) {
        const std::vector<float> decoded = RoundTrip(values, bits, Mix(trial));
        error += SquaredDistance(decoded, values) / kTrials;
        for (size_t i = 0; i < values.size(); ++i) means[i] += decoded[i] / kTrials;
      }
      EXPECT_NEAR(error / squared_norm, variance, 0.05 * variance) << bits << " bits";
      EXPECT_LT(SquaredDistance(means, values) / squared_norm, 2 * variance / kTrials) << bits << " bits";
    }
  }
}

TEST(Rotation, KeepsBlocksOfZerosAndSpreadsAnOverflowOverItsBlockAlone) {
  for (const int bits : {1, 2}) {
    std::vector<float> values = Normal(size_t{4} * kRotatedValues - 9);
    std::fill_n(values.begin(), kRotatedValues, 0.0F);
    values[2 * kRotatedValues + 3] = kInfinity;
    const std::vector<float> decoded = RoundTrip(values, bits, 3);
    for (size_t i = 0; i < values.size(); ++i) {
      EXPECT_EQ(std::isnan(decoded[i]), i / kRotatedValues == 2);
      EXPECT_TRUE(values[i] != 0 || decoded[i] == 0);
    }
  }
}

TEST(Codec, ConvertsEveryHalfThereAndBack) {
  for (const ValueType type : {kBfloat16, kFloat16}) {
    for (unsigned bits = 0; bits <= 0xffff; ++bits) {
      const auto half = static_cast<unsigned short>(bits);
      unsigned short again = 0;
      const float value = LoadValue(&half, type, 0);
      StoreValue(value, type, 0, &again);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(LoadValue(&again, type, 0)) : again == half) << bits;
    }
  }
}

TEST(Layout, ShardsCoverTheBucketEvenlyAndKeepSmallTensorsExact) {
  ExpectProperty([] {
    const auto sizes = *rc::gen::container<std::vector<int64_t>>(rc::gen::element<int64_t>(0, 1, 100, 4096, 9999));
    const int count = *rc::gen::inRange(1, 6);
    const int width = *rc::gen::element(1, 2, 4);
    std::vector<long long> expected_bits;
    for (const int64_t size : sizes) expected_bits.insert(expected_bits.end(), size, size < 4096 ? kExactBits : width);

    const std::vector<Shard> shards = CutIntoShards(sizes, width, count);
    RC_ASSERT(std::ssize(shards) == count);
    std::vector<long long> bits;
    int64_t bytes = 0;
    for (const Shard& shard : shards) {
      for (const Segment& segment : shard.segments) {
        RC_ASSERT(shard.begin + segment.first_value == std::ssize(bits));
        bits.insert(bits.end(), segment.values, segment.bits);
      }
      bytes += shard.wire_bytes;
    }
    RC_ASSERT(bits == expected_bits);
    for (const Shard& shard : shards)
      RC_ASSERT(shard.wire_bytes <= bytes / count + RecordBytes(kExactBits) + kSeedBytes);
  });
}

}  // namespace
}  // namespace paceline
