// A real tensor as text: a line for each run of the last axis. All cells have one width, so any
// offset leads straight to its element.
#pragma once

#include "content/content.h"
#include "view/tensor.h"

namespace stfs {

ContentPtr make_number_table(Tensor tensor, char separator);

}  // namespace stfs
