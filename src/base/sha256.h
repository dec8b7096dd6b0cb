// SHA-256, through OpenSSL's older calls, which cannot fail. EVP would first load its providers,
// and if one allocation fails while it does, every later digest fails too.
#pragma once

#include <openssl/sha.h>

#include <string>

#include "base/bytes.h"

namespace stfs {

class Sha256 {
 public:
  static constexpr size_t hex_length = 64;

  Sha256();
  Sha256& add(Bytes bytes);
  std::string finish_hex();

 private:
  SHA256_CTX context_;
};

}  // namespace stfs
