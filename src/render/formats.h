// From a view to the file that its format asks for.
#pragma once

#include <string>

#include "content/content.h"
#include "render/results.h"
#include "view/grammar.h"

namespace stfs {

struct View {
  Tensor tensor;
  Format format = Format::raw;
  std::string_view name;  // Of the tensor that it was made from.
  std::string key;        // For `Results`.
  timespec modified{};
  std::string steps;  // As they were written.
};

// Reads no data. Fails with EINVAL if the dtype does not have the format, or with EFBIG.
ContentPtr render(const View& view, Results& results);

}  // namespace stfs
