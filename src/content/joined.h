// Contents made of pieces end to end: strings, other contents, and lines that are made as they are
// read. `Offsets` finds the pieces that a read covers.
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

// A range inside one part is still served from that part's mapping.
class JoinedContent : public Content {
 public:
  uint64_t size() const final { return offsets_.total(); }
  void read(uint64_t offset, MutableBytes out) const final;
  bool lend(uint64_t offset, size_t length, Borrower borrow) const final;
  std::optional<Place> place_of(uint64_t offset, uint64_t length) const final;

 protected:
  explicit JoinedContent(Offsets offsets) : offsets_(std::move(offsets)) {}
  const Offsets& offsets() const { return offsets_; }

 private:
  virtual ContentPtr part(size_t i) const = 0;

  Offsets offsets_;
};

ContentPtr make_literal(std::string bytes);

// Fails with EFBIG on overflow.
ContentPtr make_joined(std::vector<ContentPtr> parts);

// For contents made piece by piece: copies what follows `skipped` bytes of `piece` to `out`, as far
// as it fits, and returns the rest of `out`.
MutableBytes copy_piece(std::string_view piece, uint64_t skipped, MutableBytes out);

// A text of many lines, none of which is kept: each line is made once to learn the size, and again
// whenever it is read. So `line` must always give the same text.
ContentPtr make_lines(size_t count, std::function<std::string(size_t)> line);

// The next two are for bytes that take a pass over tensor data, though their size is arithmetic.
// Nothing runs between reads, so an open file costs no thread.
//
// `make` gives all `size` bytes at once. Its result is held for as long as the content lives.
ContentPtr make_on_first_read(uint64_t size,
                              std::function<std::shared_ptr<const std::string>()> make);

// A read makes the lines that it covers, side by side. `offsets` has the lengths that `line` will
// give, and outlives the report.
ContentPtr make_report(const Offsets& offsets, std::function<std::string(size_t)> line);

}  // namespace stfs
