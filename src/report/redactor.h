#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace paceline {

// Replaces host names, addresses, user names, paths and secrets, each always by the same stand-in. A name can be known
// only by its place in one text, such as `alice@gpu-box`, so all texts are shown to Learn before any is hidden.
class Redactor {
 public:
  void AddHost(std::string_view name);
  void AddUser(std::string_view name);
  // For one that may be relative or hold spaces, which no pattern could tell from prose.
  void AddPath(std::string_view path);
  // For one of four parts, which would pass for an address.
  void AddVersion(std::string_view version) { versions_.emplace(version); }
  void Learn(std::string_view text);

  std::string Hide(std::string_view text);

 private:
  enum class Kind { kHost, kUser, kPath, kIpv4, kIpv6, kHardware, kSecret };

  void Add(std::string_view word, Kind kind);
  void LearnUsers(std::string_view text);
  void LearnHosts(std::string_view text);
  void LearnPaths(std::string_view text);
  void LearnSecrets(std::string_view text);
  std::string StandIn(std::string_view word, Kind kind);
  std::string HidePath(std::string_view path);
  // The stand-in for what begins the text, which it moves past that; empty if nothing there is private.
  std::string HideFront(std::string_view& text);
  std::string HideKnownFront(std::string_view& text, bool paths_only);

  std::map<std::string, Kind, std::less<>> known_;
  std::set<size_t, std::greater<>> lengths_;
  std::set<std::string, std::less<>> versions_;
  std::map<Kind, std::map<std::string, size_t, std::less<>>> numbers_;
};

}  // namespace paceline
