// The format .svg: a figure of a real tensor that explains itself. overview.h reads the tensor,
// and figure.cpp draws panels of that overview under a heading.
#pragma once

#include <string>

#include "view/tensor.h"

namespace stfs::figure {

uint64_t svg_size(std::string_view title, const Tensor& tensor);

// `dtype` is the one to name, which for blocks is not that of the tensor's values.
std::string svg_of(std::string_view title, Dtype dtype, const Tensor& tensor);

}  // namespace stfs::figure
