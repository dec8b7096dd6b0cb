// Conversion of elements to F16, BF16, F32 and F64, rounded once, to nearest even.
#pragma once

#include <cstddef>

#include "tensor/dtype.h"

namespace stfs {

// `from` is real, with F4 at one element to a byte; `to` is a conversion target. The two ranges may
// be unaligned, and do not overlap. The call owns no resources, so it may run in `touch_mapping`.
void convert(Dtype from, const std::byte* source, Dtype to, std::byte* target, size_t count);

}  // namespace stfs
