// Numbers as people and their programs write them, for set= and for patches in text.
#pragma once

#include "view/tensor.h"

namespace stfs {

// One element. Fails with EINVAL and a phrase if it is no number, or the dtype cannot hold it.
Tensor parse_value(std::string_view text, Dtype dtype, const Source& home);

// A .txt or .csv file, with a line for each run of the last axis. A vector may be a row or a
// column. Fails with EINVAL, and names the line.
Tensor read_text_values(const Source& file, Dtype dtype, const Shape& shape);

}  // namespace stfs
