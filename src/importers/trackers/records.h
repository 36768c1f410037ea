#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "base/error.h"

// What the binary files of wandb and TensorBoard have in common: framed records of protobuf.

namespace paceline {

constexpr size_t kLargestRecordBytes = 16 << 20;

// A fuzzer cannot guess a checksum, and would never get past the first.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr bool kTestsChecksums = false;
#else
constexpr bool kTestsChecksums = true;
#endif

template <typename T>
T LittleEndianAt(std::string_view bytes, size_t offset) {
  static_assert(std::endian::native == std::endian::little);
  T value{};
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// Takes exact numbers of bytes from chunks cut anywhere.
class ByteTaker {
 public:
  explicit ByteTaker(ByteSource& source) : source_(source) {}

  // Fewer at the end. Valid until the next call.
  std::string_view Take(size_t count) {
    if (chunk_.size() >= count) return Cut(count);
    joined_ = Cut(count);
    while (joined_.size() < count && !(chunk_ = source_.Next()).empty()) joined_ += Cut(count - joined_.size());
    return joined_;
  }

  // False if the bytes end first.
  bool Skip(uint64_t count) {
    while ((count -= Cut(count).size()) > 0) {
      if ((chunk_ = source_.Next()).empty()) return false;
    }
    return true;
  }

 private:
  std::string_view Cut(size_t count) {
    const std::string_view front = chunk_.substr(0, count);
    chunk_.remove_prefix(front.size());
    return front;
  }

  ByteSource& source_;
  std::string_view chunk_;
  std::string joined_;
};

// One field of a message. The members that its wire type does not give are empty.
struct ProtoField {
  uint32_t tag = 0;
  std::string_view bytes;
  int64_t integer = 0;
  double real = 0;
  bool is_real = false;
};

// Throws Error if the message is malformed.
template <typename Visit>
void ForEachField(std::string_view message, Visit visit) {
  using enum protozero::pbf_wire_type;
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      ProtoField field{.tag = reader.tag()};
      if (reader.wire_type() == length_delimited) {
        const protozero::data_view view = reader.get_view();
        field.bytes = {view.data(), view.size()};
      } else if (reader.wire_type() == varint) {
        field.integer = reader.get_int64();
      } else {
        field.real = reader.wire_type() == fixed64 ? reader.get_double() : reader.get_float();
        field.is_real = true;
      }
      visit(field);
    }
  } catch (const protozero::exception&) {
    throw Error("a record in it is damaged");
  }
}

// The last field with this tag; its tag is 0 if there is none.
inline ProtoField FieldOf(std::string_view message, uint32_t tag) {
  ProtoField found;
  ForEachField(message, [&](const ProtoField& field) {
    if (field.tag == tag) found = field;
  });
  return found;
}

}  // namespace paceline
