// Contents made of pieces end to end: strings, lines, and other contents. `Offsets` finds the
// pieces that a read covers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "content/content.h"

namespace stfs {

// Where each piece of a file starts, when the pieces differ in length.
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

ContentPtr make_literal(std::string bytes);

// A range inside one part is still served from that part's mapping. Fails with EFBIG on overflow.
ContentPtr make_joined(std::vector<ContentPtr> parts);

// For contents made piece by piece: copies what follows `skipped` bytes of `piece` to `out`, as far
// as it fits, and returns the rest of `out`.
MutableBytes copy_piece(std::string_view piece, uint64_t skipped, MutableBytes out);

// A text of many lines, none of which is kept: each line is made once to learn the size, and again
// whenever it is read. So `line` must always give the same text.
ContentPtr make_lines(size_t count, std::function<std::string(size_t)> line);

}  // namespace stfs
