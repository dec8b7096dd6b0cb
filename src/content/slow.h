// Contents whose size is arithmetic, but whose bytes take a pass over tensor data.
#pragma once

#include <functional>
#include <string>

#include "content/content.h"

namespace stfs {

class SlowContent : public Content {
 public:
  bool is_slow() const final { return true; }
  void read(uint64_t offset, MutableBytes out) const final { read_until(offset, out, {}); }
};

using SlowBytes = std::function<std::shared_ptr<const std::string>(const std::stop_token&)>;

// `make` gives all `size` bytes at once. Its result is held for as long as the content lives.
ContentPtr make_slow(uint64_t size, SlowBytes make);

}  // namespace stfs
