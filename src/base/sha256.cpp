#include "base/sha256.h"

#include <array>

#include "base/text.h"

namespace stfs {

Sha256::Sha256() {
  SHA256_Init(&context_);
}

Sha256& Sha256::add(Bytes bytes) {
  SHA256_Update(&context_, bytes.data(), bytes.size());
  return *this;
}

std::string Sha256::finish_hex() {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Final(digest.data(), &context_);
  return to_hex(text_of(std::as_bytes(std::span(digest))));
}

}  // namespace stfs
