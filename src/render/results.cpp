#include "render/formats.h"

#include "base/sha256.h"
#include "measure/passes.h"
#include "runtime/cache.h"

namespace stfs {
namespace {

constexpr Cache<const std::string> digests(8 * MiB);
constexpr Cache<const std::string> pictures(8 * MiB);
constexpr Cache<const Statistics> measures(8 * MiB);

}  // namespace

Results::~Results() {
  digests.forget(this);
  pictures.forget(this);
  measures.forget(this);
}

Results::Text Results::sha256(const std::string& key, const Tensor& tensor) {
  return digests.get({this, 0, key}, Sha256::hex_length,
                     [&] { return std::make_shared<std::string>(sha256_of(tensor)); });
}

Results::Text Results::picture(const std::string& key, uint64_t size,
                               FunctionRef<std::string()> draw) {
  return pictures.get({this, 0, key}, size, [&] { return std::make_shared<std::string>(draw()); });
}

Statistics Results::statistics(const std::string& key, const Tensor& tensor) {
  return *measures.get({this, 0, key}, sizeof(Statistics),
                       [&] { return std::make_shared<Statistics>(statistics_of(tensor)); });
}

}  // namespace stfs
