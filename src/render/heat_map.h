// A picture of a real tensor, with the last axis across: blue below zero, white at it, red above,
// and green for NaN and infinity.
#pragma once

#include <string>

#include "view/tensor.h"

namespace stfs {

uint64_t heat_map_size(const Tensor& tensor);
std::string heat_map_png(Tensor tensor);

}  // namespace stfs
