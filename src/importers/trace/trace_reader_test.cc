#include "importers/trace/trace_reader.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "importers/trace/json_text.h"

namespace paceline {
namespace {

constexpr int kEvents = 15000;

TraceEvents Read(const std::string& text, size_t chunk_bytes) {
  return ReadTrace(*OpenMemory(text, chunk_bytes), 1e9, [](size_t) {});
}

// Each hundredth event is damaged, and the others hold what looks like the joint of two events.
std::string AwkwardTrace() {
  std::string text = R"({"traceEvents": [)";
  for (int i = 0; i < kEvents; ++i) {
    text += fmt::format(R"({}{{"ph": "X", "cat": "cpu_op", "name": "{}", "ts": {}, "dur": 1, "args": {{"a": [{}]}}}})",
                        i == 0 ? "" : ", ", i % 100 == 50 ? "un\"escaped" : "op", i + 1,
                        i % 100 == 50 ? "" : R"({"b": 1}, {"b": 2})");
  }
  return text + R"(], "distributedInfo": {"rank": 3}})";
}

TEST(TraceReader, GivesTheSameEventsWhereverItsWindowsEnd) {
  const std::string text = AwkwardTrace();
  for (size_t shift = 0; shift < 110; ++shift) {
    const TraceEvents trace = Read(std::string(shift, ' ') + text, 1 << 16);
    ASSERT_EQ(std::tuple(trace.count, trace.damaged, trace.is_cut, trace.header.rank),
              std::tuple(kEvents - 150, 150, false, 3))
        << shift;
  }
}

TEST(TraceReader, KeepsWhatPrecedesAnyCut) {
  const std::string text = AwkwardTrace();
  int64_t count = 0;
  for (size_t size = 1; size < 1000; ++size) {
    const TraceEvents trace = Read(text.substr(0, size), 7);
    ASSERT_TRUE(trace.is_cut && trace.damaged == 0 && trace.count >= count) << size;
    count = trace.count;
  }
  EXPECT_EQ(count, 9);
}

TEST(JsonText, ReadsTimesExactly) {
  EXPECT_EQ(MicrosecondsAsNanoseconds("1712195495519689.047,"), 1712195495519689047);
  EXPECT_EQ(MicrosecondsAsNanoseconds("2.6699999999"), 2670);
  EXPECT_EQ(MicrosecondsAsNanoseconds("-0.5"), -500);
  EXPECT_EQ(MicrosecondsAsNanoseconds("1.5e3"), 1500000);
  EXPECT_EQ(MicrosecondsAsNanoseconds("\"12\""), 12000);
  EXPECT_EQ(MicrosecondsAsNanoseconds("N/A"), std::nullopt);
  EXPECT_EQ(MicrosecondsAsNanoseconds("1e30"), std::nullopt);
}

}  // namespace
}  // namespace paceline
