// Digests, statistics and pictures, each computed once. `key` must name the tensor uniquely.
#pragma once

#include <string>

#include "base/memo.h"
#include "tensor/kernels/statistics.h"
#include "view/tensor.h"

namespace stfs {

class Results {
 public:
  using Text = std::shared_ptr<const std::string>;

  Text sha256(const std::string& key, const Tensor& tensor, const std::stop_token& stop);
  Text picture(const std::string& key, const std::stop_token& stop,
               FunctionRef<std::string()> draw);
  Statistics statistics(const std::string& key, const Tensor& tensor, const std::stop_token& stop);

 private:
  Memo<std::string> digests_{8 * MiB};
  Memo<std::string> pictures_{8 * MiB};
  Memo<Statistics> statistics_{8 * MiB};
};

}  // namespace stfs
