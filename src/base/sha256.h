// SHA-256, through OpenSSL's older calls, which cannot fail. EVP would first load its providers,
// and if one allocation fails while it does, every later digest fails too.
#pragma once

#include <openssl/sha.h>

#include <array>
#include <string>

#include "base/bytes.h"
#include "base/text.h"

namespace stfs {

class Sha256 {
 public:
  static constexpr size_t hex_length = 64;

  Sha256() { SHA256_Init(&context_); }

  Sha256& add(Bytes bytes) {
    SHA256_Update(&context_, bytes.data(), bytes.size());
    return *this;
  }

  std::string finish_hex() {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256_Final(digest.data(), &context_);
    return to_hex(text_of(std::as_bytes(std::span(digest))));
  }

 private:
  SHA256_CTX context_;
};

}  // namespace stfs
