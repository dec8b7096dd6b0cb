#include "render/results.h"

#include "render/heat_map.h"
#include "view/scan.h"

namespace stfs {

Results::Text Results::sha256(const std::string& key, const Tensor& tensor,
                              const std::stop_token& stop) {
  return digests_.get(key, stop, [&] { return sha256_of(tensor, stop); });
}

Results::Text Results::picture(const std::string& key, const Tensor& tensor,
                               const std::stop_token& stop) {
  return pictures_.get(key, stop, [&] { return heat_map_png(tensor, stop); });
}

Statistics Results::statistics(const std::string& key, const Tensor& tensor,
                               const std::stop_token& stop) {
  return *statistics_.get(key, stop, [&] { return statistics_of(tensor, stop); });
}

}  // namespace stfs
