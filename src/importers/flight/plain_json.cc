#include <fmt/core.h>
#include <simdjson.h>

#include "base/error.h"
#include "base/interning.h"
#include "importers/flight/plain_data.h"

namespace paceline {
namespace {

constexpr size_t kDeepestNesting = 64;

const PlainValue& Convert(simdjson::dom::element element, PlainData& data) {
  PlainValue& value = data.Add({});
  if (simdjson::dom::object object; element.get(object) == simdjson::SUCCESS) {
    value.kind = PlainValue::kDictionary;
    for (const auto [key, item] : object) {
      value.items.push_back(&data.Add({.kind = PlainValue::kText, .text = Intern(key)}));
      value.items.push_back(&Convert(item, data));
    }
  } else if (simdjson::dom::array array; element.get(array) == simdjson::SUCCESS) {
    value.kind = PlainValue::kList;
    for (const simdjson::dom::element item : array) value.items.push_back(&Convert(item, data));
  } else if (std::string_view text; element.get(text) == simdjson::SUCCESS) {
    value = {.kind = PlainValue::kText, .text = Intern(text)};
  } else if (bool truth = false; element.get(truth) == simdjson::SUCCESS) {
    value = {.kind = PlainValue::kNumber, .number = truth};
  } else if (element.get(value.number) == simdjson::SUCCESS) {
    value.kind = PlainValue::kNumber;
  }
  return value;
}

}  // namespace

const PlainValue& ReadJson(std::string_view text, PlainData& data) {
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  simdjson::error_code error = parser.allocate(text.size(), kDeepestNesting);
  if (error == simdjson::SUCCESS) error = parser.parse(text.data(), text.size()).get(root);
  if (error == simdjson::DEPTH_ERROR)
    throw Error(fmt::format("it nests deeper than {} levels, which is the limit", kDeepestNesting));
  if (error != simdjson::SUCCESS) throw Error("its JSON is cut off or invalid");
  return Convert(root, data);
}

}  // namespace paceline
