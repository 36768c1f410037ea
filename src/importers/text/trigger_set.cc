#include "importers/text/trigger_set.h"

#include <algorithm>
#include <cstring>

#include "importers/text/trigger_outline.h"

namespace paceline {
namespace {

constexpr size_t kMostShapeBytes = 1 << 20;  // Then all are forgotten.
constexpr size_t kBytesBesideShape = 128;    // Its entry in the table.

using Bytes = unsigned char __attribute__((vector_size(16)));

template <Bytes (*Change)(Bytes)>
void Transform(std::string_view text, std::string& out) {
  out.assign(text).append(sizeof(Bytes), ' ');
  for (char *at = out.data(), *end = at + text.size(); at < end; at += sizeof(Bytes)) {
    Bytes bytes;
    std::memcpy(&bytes, at, sizeof bytes);
    bytes = Change(bytes);
    std::memcpy(at, &bytes, sizeof bytes);
  }
  out.resize(text.size());
}

Bytes ZeroDigits(Bytes bytes) { return bytes - '0' < 10 ? bytes & '0' : bytes; }

// Latin-1's two cases differ in this bit. It joins some signs too, which only lets more lines through.
Bytes Fold(Bytes bytes) { return ZeroDigits(bytes) | 0x20; }

uint32_t StartOf(const char* text) {
  uint32_t start = 0;
  std::memcpy(&start, text, sizeof start);
  return start;
}

uint32_t HashOf(uint32_t start) { return start * 0x9E3779B1 >> 16; }

}  // namespace

TriggerSet::TriggerSet(const std::vector<std::string>& expressions) {
  std::vector<std::string> loose;
  triggers_.reserve(expressions.size());
  for (const std::string& expression : expressions) {
    const int trigger = static_cast<int>(triggers_.size());
    const TriggerOutline outline = OutlineOf(expression);
    triggers_.push_back({expression, outline.for_any_digits != expression});
    if (ShortestOf(outline.literals) < sizeof(uint32_t)) {
      loose_.push_back(trigger);
      loose.push_back(outline.for_any_digits);
      continue;
    }
    for (const std::string& literal : outline.literals) {
      Transform<Fold>(literal, folded_);
      starts_.set(HashOf(StartOf(folded_.data())));
      literals_.emplace(StartOf(folded_.data()), Literal{folded_, trigger});
    }
  }
  if (!loose.empty()) loose_set_.emplace(loose);
}

void TriggerSet::FindAll(std::string_view text, std::vector<int>& matched) {
  Transform<ZeroDigits>(text, shape_);
  auto known = shapes_.find(shape_);
  if (known == shapes_.end()) {
    if (shapes_bytes_ > kMostShapeBytes) {
      shapes_.clear();
      shapes_bytes_ = 0;
    }
    shapes_bytes_ += shape_.size() + kBytesBesideShape;
    known = shapes_.emplace(shape_, TriggersOfShape()).first;
  }
  for (const int trigger : known->second) {
    if (!triggers_[trigger].reads_digits || Matches(trigger, text)) matched.push_back(trigger);
  }
}

bool TriggerSet::Matches(int trigger, std::string_view text) {
  std::optional<Pattern>& compiled = triggers_[trigger].compiled;
  if (!compiled) compiled.emplace(triggers_[trigger].expression);
  return compiled->Matches(text);
}

std::vector<int> TriggerSet::TriggersOfShape() {
  std::vector<int> triggers;
  AddHoldersOfLiterals(triggers);
  std::erase_if(triggers, [&](int trigger) { return !triggers_[trigger].reads_digits && !Matches(trigger, shape_); });
  std::vector<int> loose;
  if (loose_set_) loose_set_->FindAll(shape_, loose);
  for (const int index : loose) triggers.push_back(loose_[index]);
  std::ranges::sort(triggers);
  return triggers;
}

void TriggerSet::AddHoldersOfLiterals(std::vector<int>& triggers) {
  Transform<Fold>(shape_, folded_);
  for (std::string_view rest = folded_; rest.size() >= sizeof(uint32_t); rest.remove_prefix(1)) {
    const uint32_t start = StartOf(rest.data());
    if (!starts_[HashOf(start)]) continue;
    for (auto [entry, end] = literals_.equal_range(start); entry != end; ++entry) {
      const auto& [folded, trigger] = entry->second;
      if (rest.starts_with(folded) && std::ranges::find(triggers, trigger) == triggers.end())
        triggers.push_back(trigger);
    }
  }
}

}  // namespace paceline
