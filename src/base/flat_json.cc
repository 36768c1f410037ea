#include "base/flat_json.h"

#include <nlohmann/json.hpp>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kMaxDepth = 32;          // Paths are rebuilt for each leaf, so depth must be bounded.
constexpr size_t kMostBytes = 128 << 20;  // Of all leaves: a long key is copied into each one below it.

class Flattener : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Flattener(std::vector<FlatJson::Leaf>& leaves) : leaves_(leaves) {}

  bool null() override { return Add(""); }
  bool boolean(bool value) override { return Add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return Add(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return Add(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return Add(text); }
  bool string(string_t& value) override { return Add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Open(-1); }
  bool start_array(size_t /*size*/) override { return Open(0); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(string_t& name) override {
    levels_.back().key = name;
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  struct Level {
    int index;  // -1 in an object.
    std::string key;
  };

  bool Open(int index) {
    levels_.push_back({index, ""});
    return levels_.size() <= kMaxDepth;
  }

  bool Close() {
    levels_.pop_back();
    return Advance();
  }

  bool Advance() {
    if (!levels_.empty() && levels_.back().index >= 0) ++levels_.back().index;
    return true;
  }

  bool Add(std::string value) {
    std::string path;
    for (const Level& level : levels_) {
      if (!path.empty()) path += '.';
      path += level.index >= 0 ? std::to_string(level.index) : level.key;
    }
    if ((bytes_ += path.size() + sizeof(FlatJson::Leaf)) > kMostBytes) return false;
    leaves_.push_back({std::move(path), std::move(value)});
    return Advance();
  }

  std::vector<FlatJson::Leaf>& leaves_;
  std::vector<Level> levels_;
  size_t bytes_ = 0;
};

}  // namespace

FlatJson::FlatJson(std::string_view text) {
  Flattener flattener(leaves_);
  if (!ContainsAny(text, {"NaN", "Infinity"})) {
    nlohmann::json::sax_parse(text, &flattener);
    return;
  }
  // Python writes these, though JSON lacks them.
  static const Pattern non_number(R"(([:,\[]\s*)(?:NaN|-?Infinity))");
  nlohmann::json::sax_parse(non_number.ReplaceAll(text, "\\1null"), &flattener);
}

std::string_view FlatJson::Text(std::string_view path) const {
  for (const Leaf& leaf : leaves_) {
    if (leaf.path == path) return leaf.value;
  }
  return {};
}

std::optional<double> FlatJson::Number(std::string_view path) const { return ParseNumber(Text(path)); }

}  // namespace paceline
