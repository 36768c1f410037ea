// Python's pickle, protocols 2 to 5, as far as plain data needs it.

#include <fmt/core.h>

#include <unordered_map>

#include "base/error.h"
#include "importers/flight/plain_data.h"

namespace paceline {
namespace {

enum Opcode : unsigned char {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kMemoize = 0x94,
  kFrame = 0x95,
};

constexpr size_t kLargestStack = 10'000'000;

class Unpickler {
 public:
  Unpickler(std::string_view bytes, PlainData& data) : rest_(bytes), data_(data) {}

  const PlainValue& Read() {
    for (auto opcode = static_cast<Opcode>(Unsigned(1)); opcode != kStop; opcode = static_cast<Opcode>(Unsigned(1))) {
      Run(opcode);
      Require(stack_.size() + marks_.size() + memo_.size() <= kLargestStack);
    }
    return Top();
  }

 private:
  void Run(Opcode opcode) {
    switch (opcode) {
      case kProto: Take(1); break;
      case kFrame: Take(8); break;
      case kMark: marks_.push_back(stack_.size()); break;
      case kNone: Push({}); break;
      case kNewTrue:
      case kNewFalse: PushNumber(opcode == kNewTrue); break;
      case kBinInt: PushNumber(Signed(4)); break;
      case kBinInt1:
      case kBinInt2: PushNumber(static_cast<int64_t>(Unsigned(opcode == kBinInt1 ? 1 : 2))); break;
      case kLong1: PushNumber(Signed(Unsigned(1))); break;
      case kBinFloat: Take(8), Push({}); break;
      case kShortBinUnicode:
      case kShortBinBytes:
      case kShortBinString: PushText(1); break;
      case kBinUnicode:
      case kBinBytes:
      case kBinString: PushText(4); break;
      case kBinUnicode8: PushText(8); break;
      case kEmptyList:
      case kEmptyTuple: Push({.kind = PlainValue::kList}); break;
      case kEmptyDict: Push({.kind = PlainValue::kDictionary}); break;
      case kTuple: Push({.kind = PlainValue::kList, .items = Pop(SinceMark())}); break;
      case kTuple1:
      case kTuple2:
      case kTuple3: Push({.kind = PlainValue::kList, .items = Pop(opcode - kTuple1 + 1)}); break;
      case kAppend: Extend(PlainValue::kList, 1); break;
      case kAppends: Extend(PlainValue::kList, SinceMark()); break;
      case kSetItem: Extend(PlainValue::kDictionary, 2); break;
      case kSetItems: Extend(PlainValue::kDictionary, SinceMark()); break;
      case kBinPut:
      case kLongBinPut: Remember(Unsigned(opcode == kBinPut ? 1 : 4)); break;
      case kMemoize: Remember(memo_.size()); break;
      case kBinGet:
      case kLongBinGet: Recall(Unsigned(opcode == kBinGet ? 1 : 4)); break;
      default:
        throw Error(fmt::format("it is a pickle with more than plain data in it (opcode 0x{:02x}), so it was refused",
                                static_cast<int>(opcode)));
    }
  }

  static void Require(bool holds) {
    if (!holds) throw Error("its pickle is damaged");
  }

  std::string_view Take(uint64_t bytes) {
    if (bytes > rest_.size()) throw Error("its pickle is cut off");
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  // Of a wider number, the low 64 bits.
  uint64_t Unsigned(uint64_t bytes) {
    const std::string_view digits = Take(bytes);
    uint64_t value = 0;
    for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit)
      value = value << 8 | static_cast<unsigned char>(*digit);
    return value;
  }

  int64_t Signed(uint64_t bytes) {
    const uint64_t unused_bits = bytes == 0 || bytes >= 8 ? 0 : 64 - 8 * bytes;
    return static_cast<int64_t>(Unsigned(bytes) << unused_bits) >> unused_bits;
  }

  void Push(PlainValue value) { stack_.push_back(&data_.Add(std::move(value))); }
  void PushNumber(int64_t number) { Push({.kind = PlainValue::kNumber, .number = number}); }
  void PushText(uint64_t length_bytes) { Push({.kind = PlainValue::kText, .text = Take(Unsigned(length_bytes))}); }

  PlainValue& Top() {
    Require(!stack_.empty());
    return *stack_.back();
  }

  size_t SinceMark() {
    Require(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  std::vector<const PlainValue*> Pop(size_t count) {
    Require(count <= stack_.size());
    std::vector<const PlainValue*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  void Extend(PlainValue::Kind kind, size_t count) {
    const std::vector<const PlainValue*> items = Pop(count);
    Require(Top().kind == kind && (kind == PlainValue::kList || count % 2 == 0));
    Top().items.insert(Top().items.end(), items.begin(), items.end());
  }

  void Remember(uint64_t key) { memo_[key] = &Top(); }

  void Recall(uint64_t key) {
    const auto found = memo_.find(key);
    Require(found != memo_.end());
    stack_.push_back(found->second);
  }

  std::string_view rest_;
  PlainData& data_;
  std::vector<PlainValue*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, PlainValue*> memo_;
};

}  // namespace

const PlainValue& ReadPickle(std::string_view bytes, PlainData& data) { return Unpickler(bytes, data).Read(); }

}  // namespace paceline
