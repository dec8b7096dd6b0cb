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
  std::string steps;         // As they were written.
  bool is_of_codes = false;  // The tensor holds a quantised weight's codes, and not its values.
};

// Whether the file has codes in another form than they are stored in, where they look like values.
bool turns_codes_into_numbers(const View& view);

// Reads no data. Fails with EINVAL if the dtype does not have the format, or with EFBIG.
ContentPtr render(const View& view, Results& results);

}  // namespace stfs
