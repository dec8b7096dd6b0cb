#include "render/results.h"

#include "view/scan.h"

namespace stfs {

Results::Text Results::sha256(const std::string& key, const Tensor& tensor,
                              const std::stop_token& stop) {
  return digests_.get(key, stop, [&] { return sha256_of(tensor, stop); });
}

Results::Text Results::picture(const std::string& key, const std::stop_token& stop,
                               FunctionRef<std::string()> draw) {
  return pictures_.get(key, stop, draw);
}

Statistics Results::statistics(const std::string& key, const Tensor& tensor,
                               const std::stop_token& stop) {
  return *statistics_.get(key, stop, [&] { return statistics_of(tensor, stop); });
}

}  // namespace stfs
