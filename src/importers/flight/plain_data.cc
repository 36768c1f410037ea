#include "importers/flight/plain_data.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/units.h"
#include "importers/trace/json_text.h"

namespace paceline {
namespace {

constexpr size_t kMostValues = 10'000'000;
constexpr size_t kMostKeysSearched = 256;  // A pickle can make many entries of one huge dictionary.

const PlainValue& None() {
  static const PlainValue none;
  return none;
}

}  // namespace

const PlainValue& PlainValue::operator[](std::string_view key) const {
  for (size_t i = 0; kind == kDictionary && i + 1 < std::min(items.size(), 2 * kMostKeysSearched); i += 2) {
    if (items[i]->kind == kText && items[i]->text == key) return *items[i + 1];
  }
  return None();
}

const PlainValue& PlainValue::At(size_t index) const { return index < items.size() ? *items[index] : None(); }

std::optional<int64_t> PlainValue::Integer() const { return kind == kNumber ? number : IntegerAt(text); }

PlainValue& PlainData::Add(PlainValue value) {
  if (values_.size() == kMostValues)
    throw Error(fmt::format("it has over {} values, which is the limit", FormatCount(kMostValues)));
  return values_.emplace_back(std::move(value));
}

}  // namespace paceline
