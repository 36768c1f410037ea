#include "base/decoding.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace paceline {
namespace {

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\ufeff" + std::u16string(text)) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

void ReadInto(std::string& text, const std::string& bytes, size_t chunk_bytes) {
  const auto source = Decode(OpenMemory(bytes, chunk_bytes));
  for (std::string_view chunk = source->Next(); !chunk.empty(); chunk = source->Next()) text += chunk;
}

TEST(Decode, ConvertsUtf16InEitherOrderWhereverAChunkEnds) {
  std::u16string wide;
  std::string expected;
  for (int i = 0; i < 4000; ++i) {
    wide += u"é步🚀\n";
    expected += "é步🚀\n";
  }
  for (const bool big_endian : {false, true}) {
    for (const size_t chunk_bytes : {1, 3, 4096}) {
      std::string text;
      ReadInto(text, Utf16(wide, big_endian), chunk_bytes);
      EXPECT_TRUE(text == expected) << big_endian << " " << chunk_bytes;
    }
  }
}

TEST(Decode, DropsACharacterThatTheEndCuts) {
  const std::string bytes = Utf16(u"ok🚀", false);
  for (const size_t cut : {1, 2, 3}) {
    std::string text;
    ReadInto(text, bytes.substr(0, bytes.size() - cut), 4096);
    EXPECT_EQ(text, "ok");
  }
}

TEST(Decode, KeepsTheUtf16BeforeALoneSurrogateAndThenThrows) {
  std::string text;
  EXPECT_THROW(ReadInto(text, Utf16(std::u16string(100000, u'a') + u'\xdc00' + u"b", false), 4096), Error);
  EXPECT_EQ(text.size(), 100000);
}

}  // namespace
}  // namespace paceline
