#include "report/redaction/name_hider.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/network_names.h"
#include "base/pattern.h"
#include "base/text.h"
#include "report/redaction/longest_key.h"

namespace paceline {
namespace {

constexpr size_t kLongestWordBytes = 1024;

bool IsAddress(int family, std::string_view text) {
  in6_addr bytes{};
  return inet_pton(family, std::string(text).c_str(), &bytes) == 1;
}

// Such a name gives nothing away, and hiding it would garble the report's own words.
bool IsPlainWord(std::string_view name) {
  return IsOneOf(name,
                 {"master", "main", "host", "node",  "server", "worker",   "root", "user", "machine", "network", "link",
                  "rank",   "gpu",  "cuda", "torch", "train",  "training", "data", "job",  "run",     "test"});
}

// These are the same on every machine, and a diagnosis may turn on them.
bool IsCommonAddress(std::string_view text) {
  return IsLoopback(text) || IsOneOf(text, {"0.0.0.0", "::", "172.17.0.1", "192.168.122.1"}) ||
         text.starts_with("255.");
}

// Paths of the libraries, and words such as `NET/Socket` or `12/40`, stay.
bool IsPrivatePath(std::string_view path) {
  static const Pattern with_extension(R"(/[^/]*[^/.]\.[a-z][a-z0-9]{1,10}$)");
  if (NameHider::IsCommonPath(path) ||
      StartsWithAny(path, {"torch/", "misc/", "transport/", "include/", "gloo/", "graph/", "lib/python"}))
    return false;
  const bool is_rooted = StartsWithAny(path, {"/", "~", "./", "../", "\\\\"}) || path.substr(1).starts_with(":\\");
  return (is_rooted && path.size() > 2) || with_extension.Matches(path);
}

}  // namespace

bool NameHider::IsCommonPath(std::string_view path) {
  return IsOneOf(path, {"/dev/shm", "/dev/null", "/dev/infiniband", "/etc/hosts", "/etc/nccl.conf"}) ||
         path.starts_with("/sys/");
}

void NameHider::Add(std::string_view word, Kind kind) {
  if (word.empty() || word.size() > kLongestWordBytes) return;
  known_.emplace(word, kind);
}

void NameHider::AddHost(std::string_view name) {
  if (std::ranges::none_of(name, IsLetter) || name.starts_with('[') || IsAddress(AF_INET6, name) ||
      Contains(name, "$") || StartsWithAny(name, {"localhost", "ip6-", "FIRST_HOST", "MASTER_HOST", "OTHER_HOST"}) ||
      IsPlainWord(name))
    return;
  Add(name, Kind::kHost);
  // NCCL cuts a name at its first dot.
  const std::string_view first = Before(name, ".");
  if (std::ranges::any_of(first, IsLetter) && !IsPlainWord(first)) Add(first, Kind::kHost);
}

void NameHider::AddUser(std::string_view name) {
  if (!IsPlainWord(name) && std::ranges::any_of(name, IsLetter)) Add(name, Kind::kUser);
}

void NameHider::AddPath(std::string_view path) {
  if (IsOneOf(path, {".", "stdin", "command line", "probe"}) || IsCommonPath(path)) return;
  if (!words_.Has(path)) Add(path, Kind::kPath);
  // A recording's run is named for its folder.
  if (const std::string_view folder = path.substr(0, path.rfind('/')); !words_.Has(folder) && folder != ".")
    Add(folder, Kind::kPath);
  Learn(path);
}

// The addresses are from the ranges that are set aside for documents.
std::string NameHider::StandIn(std::string_view word, Kind kind) {
  auto& numbers = numbers_[kind];
  const size_t number = is_trying_ ? 1 : numbers.emplace(word, numbers.size() + 1).first->second;
  switch (kind) {
    case Kind::kHost: return fmt::format("host-{}", number);
    case Kind::kUser: return fmt::format("user-{}", number);
    case Kind::kPath: return fmt::format("path-{}", number);
    case Kind::kSecret: return fmt::format("secret-{}", number);
    case Kind::kIpv4:
      return fmt::format("{}.{}.{}", IsLinkLocal(word) ? "169.254" : "192.0", 2 + number / 255, number % 255);
    case Kind::kIpv6: return fmt::format("{}::{:x}", IsLinkLocal(word) ? "fe80" : "2001:db8", number);
    default: return fmt::format("00:00:5e:00:53:{:02x}", number % 256);
  }
}

// A frame keeps its file's name, and one in an installed package its path from there.
std::string NameHider::HidePath(std::string_view path) {
  const size_t packages = path.find("-packages/");
  const size_t cut = packages != std::string_view::npos ? path.find('/', packages)
                     : path.ends_with(".py")            ? path.rfind('/')
                                                        : std::string_view::npos;
  std::string hidden = StandIn(path.substr(0, cut), Kind::kPath);
  if (cut == std::string_view::npos) return hidden;
  for (const std::string_view part : Split(path.substr(cut + 1), "/")) hidden += "/" + Hide(part);
  return hidden;
}

std::string NameHider::HideKnownFront(std::string_view& text, bool is_before_shapes) {
  static const Pattern domain(R"(^(?:\.[A-Za-z][\w-]*)+)");
  const auto known = FindLongestKey(known_, text, [&](const auto& entry) {
    return !is_before_shapes || entry.second == Kind::kPath || entry.second == Kind::kSecret;
  });
  if (known == known_.end()) return "";
  const auto& [word, kind] = *known;
  if (is_before_shapes && text.substr(word.size()).starts_with('/')) {
    // A longer path is hidden whole.
    const std::string_view whole = text.substr(0, text.find_first_of(" \t\n\"':,)", word.size()));
    const std::string_view path = whole.substr(0, whole.find_last_not_of('.') + 1);
    text.remove_prefix(std::max(path.size(), word.size()));
    return HidePath(path);
  }
  text.remove_prefix(word.size());
  if (kind != Kind::kHost) return StandIn(word, kind);
  if (const std::optional<Match> rest = domain.Find(text)) text = rest->rest;
  return StandIn(Before(word, "."), Kind::kHost);
}

std::string NameHider::HideFront(std::string_view& text) {
  static const Pattern path(
      R"(^(?:(?:[A-Z]:|\\)(?:\\[^\s\\"':>]+(?: [^\s\\"':>-][^\s\\"':>]*){0,3})*\\[^\s\\"':>]+|(?:\$\{?)?[\w.~@+}\x80-\xff-]*(?:/[\w.@+%\x80-\xff-]*[\w\x80-\xff.])+))");
  static const Pattern hardware(R"(^[[:xdigit:]]{2}(?::[[:xdigit:]]{2}){5}\b)");
  static const Pattern ipv4(R"(^\d{1,3}(?:\.\d{1,3}){3})");
  static const Pattern ipv6(R"(^[[:xdigit:]]{1,4}:[[:xdigit:]:]*:[[:xdigit:]]{1,4}\b)");
  // A folder's bare name may be any word, so it is hidden only here.
  static const Pattern prompt(R"(^\[([\w.-]+@[\w.-]+) ([^\]\s~]+)(\][$#]))");
  if (std::string hidden = HideKnownFront(text, true); !hidden.empty()) return hidden;
  if (const std::optional<Match> parts = prompt.Find(text)) {
    text = parts->rest;
    return "[" + Hide((*parts)[1]) + " " + StandIn((*parts)[2], Kind::kPath) + parts->Text(3);
  }
  const auto take = [&](const Pattern& pattern) { return pattern.Find(text).value_or(Match())[0]; };
  const auto hide = [&](std::string_view word, std::string stand_in) {
    text.remove_prefix(word.size());
    return stand_in;
  };
  if (const std::string_view word = take(ipv4); IsAddress(AF_INET, word))
    return hide(word,
                IsCommonAddress(word) || versions_.contains(word) ? std::string(word) : StandIn(word, Kind::kIpv4));
  if (const std::string_view word = take(ipv6); IsAddress(AF_INET6, word))
    return hide(word, StandIn(word, Kind::kIpv6));
  if (const std::string_view word = take(hardware); !word.empty()) return hide(word, StandIn(word, Kind::kHardware));
  std::string_view word = take(path);
  while (word.ends_with('.')) word.remove_suffix(1);
  if (!word.empty() && IsCommonPath(word)) return hide(word, std::string(word));
  if (!word.empty() && IsPrivatePath(word)) return hide(word, HidePath(word));
  return HideKnownFront(text, false);
}

std::string NameHider::Hide(std::string_view text) {
  std::string hidden;
  for (char before = ' '; !text.empty(); before = hidden.back()) {
    // Inside a word or a path that was left alone, only a known name is looked for.
    const bool continues_path = before == '/' || (text[0] == '/' && Contains(")]}%|", {&before, 1}));
    const std::string stand_in = IsAlphanumeric(before)                ? ""
                                 : continues_path && !IsDigit(text[0]) ? HideKnownFront(text, false)
                                                                       : HideFront(text);
    hidden += stand_in.empty() ? text.substr(0, 1) : stand_in;
    text.remove_prefix(stand_in.empty() ? 1 : 0);
  }
  return hidden;
}

}  // namespace paceline
