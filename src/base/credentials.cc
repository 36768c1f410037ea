#include "base/credentials.h"

#include <string>
#include <vector>

#include "base/text.h"

namespace paceline {
namespace {

std::vector<std::string> LowerWordsOf(std::string_view name) {
  std::vector<std::string> words;
  for (char before = ' '; const char c : name) {
    if (IsLetter(c) && (!IsLetter(before) || (IsUpper(c) && !IsUpper(before)))) words.emplace_back();
    if (IsLetter(c)) words.back() += ToLower(c);
    before = c;
  }
  return words;
}

// Training has its own passes, tokens, keys and pins.
bool IsAboutTraining(std::string_view before, std::string_view after) {
  return IsOneOf(before, {"per", "forward", "backward", "fwd", "bwd", "pad", "bos", "eos", "max", "num"}) ||
         IsOneOf(after, {"mem", "memory", "len", "length", "size", "count", "dim", "budget", "loss", "acc", "accuracy",
                         "rate", "time", "heads", "dropout", "cpu", "cpus", "cores", "threads"});
}

}  // namespace

bool IsCredentialName(std::string_view name) {
  if (IsOneOf(name, {"PWD", "OLDPWD"})) return false;
  const std::vector<std::string> words = LowerWordsOf(name);
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const std::string_view before = i > 0 ? words[i - 1] : std::string_view();
    const std::string_view after = i + 1 < words.size() ? words[i + 1] : std::string_view();
    if (ContainsAny(word, {"secret", "passw", "passphrase", "passcode", "pincode", "credential", "authoriz", "authent",
                           "cookie", "bearer", "webhook", "signature"}))
      return true;
    if (word == "code" && IsOneOf(before, {"access", "security", "verification", "recovery", "unlock", "fa"}))
      return true;
    const bool may_be = word.ends_with("token") || word.ends_with("key") || word.ends_with("pwd") ||
                        word.ends_with("auth") || (word.ends_with("pass") && word != "bypass") ||
                        IsOneOf(word, {"keys", "pw", "pin", "pat", "otp", "totp", "mfa", "jwt", "sig", "sas", "salt",
                                       "cred", "creds", "cvv", "psk", "dsn", "session", "sessionid", "license"});
    if (may_be && !IsAboutTraining(before, after)) return true;
  }
  return false;
}

}  // namespace paceline
