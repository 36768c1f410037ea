#include "importers/trace/trace_reader.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "importers/trace/json_text.h"
#include "importers/trace/usual_layout.h"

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

constexpr std::string_view kUsualEvent = R"({
    "ph": "X", "cat": "cpu_op", "name": "aten::add", "pid": 12, "tid": "stream 7",
    "ts": 1712195495519689.047, "dur": 2.5,
    "args": {
      "External id": 4, "Input Dims": [[8, 3], []], "Input type": ["float", "Scalar"]
    }
  })";

TEST(TraceReader, KeepsTheOrderOfEventsAroundAWindowThatIsDamaged) {
  std::string text = R"({"traceEvents": [)";
  for (int i = 1; i <= kEvents; ++i) {
    text += fmt::format(R"({{"ph": "X", "cat": "cpu_op", "name": "{}", "pid": 1, "tid": 1, "ts": {}, "dur": 1, )"
                        R"("args": {{}}}}{})",
                        i == kEvents / 2 ? "\"" : "op", i, i == kEvents ? "]}" : ",\n");
  }
  const TraceEvents trace = Read(text, 1 << 16);
  EXPECT_EQ(std::tuple(trace.count, trace.damaged, trace.is_cut), std::tuple(kEvents - 1, 1, false));
  EXPECT_TRUE(std::ranges::is_sorted(trace.tracks.at(0).spans, {}, &Span::start));
}

TEST(UsualLayout, AgreesWithTheFullParserWhereverAByteIsWrong) {
  const auto fields = [](const RawEvent& event) {
    return std::tuple(event.category, event.name, event.process, event.thread, ContainerAt(event.arguments),
                      event.start, event.duration);
  };
  EventParser parser;
  int accepted = 0;
  for (size_t at = 1; at + 1 < kUsualEvent.size(); ++at) {
    for (const char wrong : std::string_view("\"{}[]\\,:7 e\xff")) {
      std::string text = fmt::format("[{}]{:64}", kUsualEvent, "");
      text[at + 1] = wrong;
      const std::string_view array = std::string_view(text).substr(0, kUsualEvent.size() + 2);
      std::vector<RawEvent> events;
      int64_t untimed = 0;
      if (!ReadUsualLayout(array, events, untimed) || events.empty()) continue;
      if (!parser.ParseObject(array.substr(1, kUsualEvent.size()))) {
        ASSERT_TRUE(at > kUsualEvent.rfind('{') && at < kUsualEvent.find('}')) << text;  // Only in the arguments.
        continue;
      }
      ++accepted;
      ASSERT_EQ(fields(events[0]), fields(parser.events().at(0))) << text;
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST(JsonText, ReadsTimesExactly) {
  EXPECT_EQ(MicrosecondsAsNanoseconds("1234567:9"), 1234567000);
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
