#include "control/secrets.h"

#include <sodium.h>

#include <span>
#include <vector>

#include "base/error.h"

namespace paceline {
namespace {

void Prepare() {
  if (sodium_init() < 0) throw Error("the system gives no random numbers");
}

std::string Hexadecimal(std::span<const unsigned char> bytes) {
  std::string text(2 * bytes.size() + 1, '\0');
  return sodium_bin2hex(text.data(), text.size(), bytes.data(), bytes.size());
}

const unsigned char* BytesOf(const std::string& text) { return reinterpret_cast<const unsigned char*>(text.c_str()); }

}  // namespace

std::string RandomName(size_t digits) {
  Prepare();
  std::vector<unsigned char> bytes(digits / 2 + 1);
  randombytes_buf(bytes.data(), bytes.size());
  return Hexadecimal(bytes).substr(0, digits);
}

std::string Prove(std::string_view token, std::string_view challenge) {
  Prepare();
  crypto_auth_hmacsha256_state state;
  std::vector<unsigned char> code(crypto_auth_hmacsha256_BYTES);
  crypto_auth_hmacsha256_init(&state, BytesOf(std::string(token)), token.size());
  crypto_auth_hmacsha256_update(&state, BytesOf(std::string(challenge)), challenge.size());
  crypto_auth_hmacsha256_final(&state, code.data());
  return Hexadecimal(code);
}

bool IsProof(std::string_view proof, std::string_view token, std::string_view challenge) {
  const std::string expected = Prove(token, challenge);
  return proof.size() == expected.size() && sodium_memcmp(proof.data(), expected.data(), expected.size()) == 0;
}

}  // namespace paceline
