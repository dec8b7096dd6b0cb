// Reads pickles of protocols 1 to 5 as data. It imports nothing and calls nothing.
// ../pytorch/reader.h shows where this fits.
#pragma once

#include <vector>

#include "format/budget.h"
#include "format/pickle/heap.h"
#include "io/cursor.h"

namespace stfs::pickle {

// One for each file. Its values last as long as it does.
class Unpickler {
 public:
  // The arguments are passed to its Budget.
  Unpickler(const Source& source, uint64_t stored_size, Reserve& reserve)
      : budget_(source, stored_size, reserve) {}

  // Reads one pickle, and leaves `input` just after it. Throws Damage if it is malformed.
  Value load(Cursor& input);

  // Every reference to something outside the pickles, wherever in them it was.
  const std::vector<Value>& persistent_ids() const { return persistent_ids_; }

  uint64_t bytes_read() const { return bytes_read_; }
  Budget& budget() { return budget_; }

 private:
  Budget budget_;
  Heap heap_{budget_};
  std::vector<Value> persistent_ids_;
  uint64_t bytes_read_ = 0;
};

}  // namespace stfs::pickle
