// Digests, statistics and pictures, each computed once. `key` must name the tensor uniquely.
#pragma once

#include <string>

#include "base/function_ref.h"
#include "tensor/kernels/statistics.h"
#include "view/tensor.h"

namespace stfs {

class Results {
 public:
  using Text = std::shared_ptr<const std::string>;

  ~Results();

  Text sha256(const std::string& key, const Tensor& tensor);
  Text picture(const std::string& key, uint64_t size, FunctionRef<std::string()> draw);
  Statistics statistics(const std::string& key, const Tensor& tensor);
};

}  // namespace stfs
