// What a caller may ask of a file before it is copied. The daemon and the client check it alike.
#pragma once

#include "base/text.h"
#include "gpu/failure.h"

namespace stfs::gpu {

inline void expect_size(std::string_view path, uint64_t size, uint64_t expected) {
  if (size == expected) return;
  fail(error_other_size, "{} has {} bytes, but {} were expected", quote(path), size, expected);
}

// An empty `expected` takes any dtype.
inline void expect_dtype(std::string_view path, std::string_view dtype, std::string_view expected) {
  if (expected.empty() || dtype == expected) return;
  fail(error_other_dtype, "{} is {}, but {} was expected", quote(path), dtype, expected);
}

}  // namespace stfs::gpu
