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

// docs/formats.md promises 256 MB a week: a sum each second, and the single steps of 20 doublings.
TEST(StepSampler, AWeekStaysUnderTheStatedSize) {
  constexpr double kTime = 0.999999;
  const StepRecord sum{6e8,  999,  kTime, kTime, kTime, kTime, kTime, kTime, kTime, kTime,
                       9999, 9999, 9999,  9999,  99999, 9e10,  99999, 9e9,   kTime};
  StepRecord single = sum;
  single.ready.assign(64, kTime);
  const size_t sum_bytes = FormatRecord(ToRecord(sum)).size();
  EXPECT_LT(7 * 86400 * sum_bytes + 22 * 512 * (sum_bytes + FormatRecord(ToRecord(single)).size()), 256e6);
}

}  // namespace
}  // namespace paceline
