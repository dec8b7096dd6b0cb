// SHA-256, through OpenSSL.
#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"

struct evp_md_ctx_st;

namespace stfs {

class Sha256 {
 public:
  static constexpr size_t hex_length = 64;

  Sha256();
  Sha256& add(Bytes bytes);
  std::string finish_hex();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace stfs
