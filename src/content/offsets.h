// Where each piece of a file starts, when the pieces differ in length.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "base/function_ref.h"

namespace stfs {

class Offsets {
 public:
  // Fails with EFBIG if the total overflows.
  Offsets(size_t count, FunctionRef<uint64_t(size_t)> length_of);

  size_t count() const { return starts_.size() - 1; }
  uint64_t total() const { return starts_.back(); }
  uint64_t start(size_t piece) const { return starts_[piece]; }  // Up to `count()`.

  // The piece that holds this byte, which is before the end.
  size_t piece_at(uint64_t offset) const;

  // Shares out a read: each piece gets its number, the bytes of it to skip, and its part of `out`.
  void for_each_piece(uint64_t offset, MutableBytes out,
                      FunctionRef<void(size_t, uint64_t, MutableBytes)> read) const;

 private:
  std::vector<uint64_t> starts_;
};

}  // namespace stfs
