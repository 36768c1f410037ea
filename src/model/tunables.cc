#include "model/tunables.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

const Tunable& TunableNamed(const std::string& name) {
  std::vector<std::string> known;
  for (const Tunable& tunable : tunable::kAll) {
    if (name == tunable.name) return tunable;
    known.emplace_back(tunable.name);
  }
  throw Error(fmt::format("there is no setting '{}'. The settings are {}.", ToUtf8(name, 80), Join(known, ", ")));
}

// Empty if the value is allowed.
std::string WhatItTakes(const Tunable& tunable, const std::string& value) {
  constexpr size_t kLongestNetwork = 43;
  const auto unless = [](bool is_allowed, const std::string& text) { return is_allowed ? "" : text; };
  switch (tunable.kind) {
    case Tunable::Kind::kCount: {
      const int count = ParseInt(value).value_or(-1);
      return unless(count >= tunable.least && count <= tunable.most && value == std::to_string(count),
                    fmt::format("a whole number from {} to {}", tunable.least, tunable.most));
    }
    case Tunable::Kind::kSwitch: return unless(IsOneOf(value, {"true", "false"}), "true or false");
    case Tunable::Kind::kChoice:
      return unless(std::ranges::count(Words(tunable.choices), value) > 0, fmt::format("one of: {}", tunable.choices));
    case Tunable::Kind::kInterface: break;
  }
  const auto is_plain = [](char c) { return IsWordChar(c) || std::string_view("-.:/").find(c) != std::string::npos; };
  return unless(!value.empty() && value.size() <= kLongestNetwork && std::ranges::all_of(value, is_plain),
                "an interface, or a network such as 10.0.0.0/24");
}

}  // namespace

void CheckSettings(const TunedSettings& settings) {
  for (const auto& [name, value] : settings) {
    if (const std::string wanted = WhatItTakes(TunableNamed(name), value); !wanted.empty())
      throw Error(fmt::format("{} cannot be '{}'. Give {}.", name, ToUtf8(value, 80), wanted));
  }
}

Effect EffectOf(const TunedSettings& settings) {
  Effect effect = Effect::kNone;
  for (const auto& [name, value] : settings) effect = std::max(effect, TunableNamed(name).effect);
  return effect;
}

bool NeedsVotes(const TunedSettings& settings) {
  return std::ranges::any_of(settings, [](const auto& setting) {
    return TunableNamed(setting.first).needs_votes && setting.second != "false";
  });
}

std::string FormatSettings(const TunedSettings& settings) {
  std::vector<std::string> words;
  for (const auto& [name, value] : settings) words.push_back(fmt::format("{}={}", name, value));
  return Join(words, " ");
}

TunedSettings ParseSettings(std::string_view text) {
  TunedSettings settings;
  for (const std::string_view word : Words(text)) settings.emplace(Before(word, "="), After(word, "="));
  CheckSettings(settings);
  return settings;
}

}  // namespace paceline
