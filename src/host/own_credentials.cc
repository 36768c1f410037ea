#include "host/own_credentials.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/credentials.h"
#include "base/text.h"
#include "host/host_facts.h"

namespace paceline {
namespace {

constexpr std::string_view kMask = "***";
constexpr size_t kShortestCredential = 6;  // A shorter one would match words and figures by chance.
constexpr std::string_view kValueEnds = " \t\n\"'&,;)}";

// Without the folders and switches that such names also hold, as `SSH_AUTH_SOCK` does.
std::vector<std::string> GivenCredentials() {
  std::vector<std::string> values = {std::string(After(Variable("PACELINE_COLLECTOR"), ":"))};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (IsCredentialName(Before(*entry, "="))) values.emplace_back(After(*entry, "="));
  }
  const std::string command = ProcessFile(getpid(), "cmdline");
  for (std::string_view before; const std::string_view word : Split(command, std::string_view("\0", 1))) {
    if (Contains(word, "=") && IsCredentialName(Before(word, "="))) values.emplace_back(After(word, "="));
    if (before.starts_with('-') && !Contains(before, "=") && IsCredentialName(before) && !word.starts_with("--"))
      values.emplace_back(word);
    before = word;
  }
  std::erase_if(values, [](const std::string& value) {
    return value.size() < kShortestCredential || (value[0] == '/' && access(value.c_str(), F_OK) == 0);
  });
  std::ranges::sort(values, std::greater(), &std::string::size);
  return values;
}

// The length of the credential at the front, which the message's own end may have cut.
size_t GivenAtFront(std::string_view text, const std::vector<std::string>& given) {
  for (const std::string& value : given) {
    if (text.starts_with(value)) return value.size();
    if (text.size() >= kShortestCredential && value.starts_with(text)) return text.size();
  }
  return 0;
}

// The length of the value at the front, if what has been copied so far announces a credential.
size_t AnnouncedAtFront(std::string_view text, std::string_view copied) {
  const size_t word = std::min(text.find_first_of(kValueEnds), text.size());
  if (word == 0) return 0;
  if (copied.ends_with("://")) {
    const size_t at = Before(text.substr(0, text.find_first_of(" \t\n")), "/").rfind('@');
    return at == std::string_view::npos ? 0 : at;
  }
  if (copied.ends_with('?') && Contains(text.substr(0, word), "="))
    return std::min(text.find_first_of(" \t\n\"')"), text.size());
  if (copied.ends_with("Bearer ")) return word;
  const bool is_quoted = copied.ends_with('"') || copied.ends_with('\'');
  std::string_view lead = copied.substr(0, copied.size() - (is_quoted ? 1 : 0));
  if (!lead.ends_with('=') && !lead.ends_with("\": ") && !lead.ends_with("': ")) return 0;
  lead = Trim(lead, "=\"': ");
  const std::string_view name =
      lead.substr(std::find_if_not(lead.rbegin(), lead.rend(), IsWordChar).base() - lead.begin());
  if (!IsCredentialName(name)) return 0;
  return is_quoted ? std::min(text.find(copied.back()), text.size()) : word;
}

}  // namespace

std::string WithoutCredentials(std::string_view message) {
  const std::vector<std::string> given = GivenCredentials();
  std::string copied;
  while (!message.empty()) {
    const size_t length = std::max(GivenAtFront(message, given), AnnouncedAtFront(message, copied));
    copied += length > 0 ? kMask : message.substr(0, 1);
    message.remove_prefix(std::max<size_t>(length, 1));
  }
  return copied;
}

}  // namespace paceline
