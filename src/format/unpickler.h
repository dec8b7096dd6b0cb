// Reads pickles of protocols 1 to 5 as data. It imports nothing and calls nothing.
#pragma once

#include <vector>

#include "format/allowance.h"
#include "format/pickle_heap.h"
#include "io/cursor.h"

namespace stfs::pickle {

// One for each file. Its values last as long as it does.
class Unpickler {
 public:
  explicit Unpickler(const Source& source) : allowance_(source) {}

  // Reads one pickle, and leaves `input` just after it. Fails with EINVAL if it is malformed.
  Value load(Cursor& input);

  // Every reference to something outside the pickles, wherever in them it was.
  const std::vector<Value>& persistent_ids() const { return persistent_ids_; }

  Allowance& allowance() { return allowance_; }

 private:
  Allowance allowance_;
  Heap heap_{allowance_};
  std::vector<Value> persistent_ids_;
};

}  // namespace stfs::pickle
