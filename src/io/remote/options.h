// The options of remote sources. options/table.cpp spells them.
#pragma once

#include <string>

#include "base/bytes.h"

namespace stfs {

struct CacheOptions {
  std::string folder;  // Empty for the default.
  uint64_t size = 10 * GiB;
};

}  // namespace stfs
