// What the reader and the writer of Fortran's records share.
#pragma once

#include <cstdint>

namespace stfs {

inline constexpr uint64_t marker_size = sizeof(int32_t);

}  // namespace stfs
