#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "base/vocabulary.h"

namespace paceline {

// Replaces host names, addresses, user names, paths and secrets, each always by the same stand-in. A name can be known
// only by its place in one text, such as `alice@gpu-box`, so all texts are shown to Learn before any is hidden.
class NameHider {
 public:
  // A file's name that is one of `words` gives nothing away, and hiding it would garble the report's own sentences.
  explicit NameHider(const Vocabulary& words) : words_(words) {}

  // Such a path is the same on every machine, and a diagnosis may turn on it.
  static bool IsCommonPath(std::string_view path);

  void AddHost(std::string_view name);
  void AddUser(std::string_view name);
  // For one that may be relative or hold spaces, which no pattern could tell from prose.
  void AddPath(std::string_view path);
  // For one of four parts, which would pass for an address.
  void AddVersion(std::string_view version) { versions_.emplace(version); }
  void AddSecret(std::string_view value) { Add(value, Kind::kSecret); }
  void Learn(std::string_view text);

  std::string Hide(std::string_view text);
  std::string SecretStandIn(std::string_view value) { return StandIn(value, Kind::kSecret); }

  // For a result that is only looked at: no stand-in's number is used up meanwhile.
  template <typename Function>
  auto Trying(Function function) {
    const bool was_trying = std::exchange(is_trying_, true);
    auto result = function();
    is_trying_ = was_trying;
    return result;
  }
  std::string Try(std::string_view text) {
    return Trying([&] { return Hide(text); });
  }

 private:
  enum class Kind { kHost, kUser, kPath, kIpv4, kIpv6, kHardware, kSecret };

  void Add(std::string_view word, Kind kind);
  void LearnUsers(std::string_view text);
  void LearnHosts(std::string_view text);
  void LearnPaths(std::string_view text);
  std::string StandIn(std::string_view word, Kind kind);
  std::string HidePath(std::string_view path);
  // The stand-in for what begins the text, which it moves past that; empty if nothing there is private.
  std::string HideFront(std::string_view& text);
  std::string HideKnownFront(std::string_view& text, bool is_before_shapes);

  const Vocabulary& words_;
  bool is_trying_ = false;
  std::map<std::string, Kind, std::less<>> known_;
  std::set<std::string, std::less<>> versions_;
  std::map<Kind, std::map<std::string, size_t, std::less<>>> numbers_;
};

}  // namespace paceline
