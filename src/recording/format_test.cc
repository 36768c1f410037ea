#include "recording/format.h"

#include "base/property_test_support.h"
#include "base/text.h"
#include "recording/step_sampler.h"

namespace paceline {
namespace {

TEST(RecordingFormat, AnyTextSurvives) {
  ExpectProperty([](const std::string& value) {
    const std::string line = FormatRecord(Record{"note"}.Add("key", value).Add("next", 1.5));
    RC_ASSERT(line.find('\n') == line.size() - 1);
    const Record read = ParseRecord(Before(line, "\n"));
    RC_ASSERT(read.Text("key") == value);
    RC_ASSERT(read.Number("next") == 1.5);
  });
}

TEST(StepSampler, WritesFewSingleStepsAndLosesNoTime) {
  constexpr int kSteps = 1 << 17;
  StepSampler sampler;
  std::string text;
  for (int index = 0; index < kSteps; ++index) sampler.Add({.index = 1.0 * index, .wall = 0.25}, text);
  sampler.Flush(text);
  StepRecord total{.count = 0};
  const std::vector<std::string_view> lines = Split(Trim(text, "\n"), "\n");
  for (const std::string_view line : lines) Accumulate(ToStep(ParseRecord(line)), total);
  EXPECT_EQ(total.count, kSteps);
  EXPECT_EQ(total.wall, kSteps * 0.25);
  EXPECT_EQ(lines.size(), 1024 + 7 * 2 * 512);  // Each doubling adds 512 single steps and the sums between them.
}

TEST(StepSampler, WritesALongStepSinglyAndOutOfTheReplay) {
  StepSampler sampler;
  std::string text;
  for (int index = 0; index < 5000; ++index)
    sampler.Add({.index = 1.0 * index, .wall = index == 4501 ? 3 : 0.1, .ready = {0.05}}, text);
  EXPECT_TRUE(Contains(text, "step\tindex=4501\twall_ms=3000\n"));
}

// docs/formats.md promises 256 MB a week: a sum in two seconds; a status, a sample and a long step with its sum in
// ten; and the single steps of 20 doublings.
TEST(StepSampler, AWeekStaysUnderTheStatedSize) {
  constexpr double kTime = 0.999999;
  const StepRecord sum{6e8,  999,   kTime, kTime, kTime, kTime, kTime, kTime, kTime, kTime, 9999,  9999, 9999,
                       9999, 99999, 9e10,  99999, 9e9,   kTime, 9,     kTime, 9,     kTime, kTime, 9e9,  999};
  StepRecord single = sum;
  single.ready.assign(64, kTime);
  const size_t sum_bytes = FormatRecord(ToRecord(sum)).size();
  const size_t status_bytes =
      FormatRecord(ToRecord(ProcessStatus{6e5, 9, 6e8, 9e10, 9e10, 9e11, 9e10, 9e10, 9e10, 9e14})).size();
  constexpr size_t kSampleBytes = 700;
  constexpr size_t kWeek = size_t{7} * 86400;
  EXPECT_LT(kWeek / 2 * sum_bytes + kWeek / 10 * (status_bytes + kSampleBytes + 2 * sum_bytes) +
                size_t{22} * 512 * (sum_bytes + FormatRecord(ToRecord(single)).size()),
            256e6);
}

}  // namespace
}  // namespace paceline
