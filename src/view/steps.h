// A view's steps, applied to a tensor. This is arithmetic: no data is read.
#pragma once

#include "view/grammar.h"
#include "view/tensor.h"

namespace stfs {

struct ListedPosition {
  int64_t index;
  uint64_t line;
};

// Reads the file of an index such as [@ids.txt].
class ListReader {
 public:
  virtual ~ListReader() = default;
  virtual std::span<const ListedPosition> read(const std::string& path) = 0;
};

// Fails with EINVAL, ERANGE or EFBIG, in words that name the axis and its length. Without `lists`,
// a step that names a file is refused.
Tensor apply_steps(Tensor tensor, std::span<const Step> steps, ListReader* lists = nullptr);

// How many slices along the first axis are files of their own.
uint64_t row_count(const Tensor& tensor);

}  // namespace stfs
