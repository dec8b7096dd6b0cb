// Fetches a range of an array's stored elements, from a mapping or with as few reads as pays.
#pragma once

#include <algorithm>

#include "io/storage.h"
#include "tensor/box.h"

namespace stfs {

class ElementReader {
 public:
  // `bits` is 4, or a multiple of 8.
  ElementReader(const Storage& storage, uint64_t origin, const Layout& layout, unsigned bits);

  // Bytes of output for each element; a 4-bit one gets a whole byte.
  size_t width() const { return std::max(bits_ / 8, 1U); }

  void read(uint64_t first, uint64_t count, std::byte* out) const;

  // Where this element is in the storage's mapping, if all of the elements follow it there in
  // order.
  const std::byte* in_mapping(uint64_t element) const;

  // After the last element whose slice is fetched along with this one's anyway; 0 if none is.
  uint64_t band_end(uint64_t element) const;

  // Tells the storage what a reader of this range will want next, if it goes on in order.
  void prefetch_after(uint64_t first, uint64_t count) const;

 private:
  struct ByteRange {
    uint64_t offset;
    uint64_t length;
  };

  ByteRange bytes_under(const Box& box) const;
  bool is_dense(const Box& box) const;
  void copy(const Box& box, const std::byte* source, std::byte* out) const;
  void read_unmapped(const Box& box, std::byte* out) const;

  const Storage& storage_;
  uint64_t origin_;
  Layout layout_;
  unsigned bits_;
  std::optional<uint64_t> contiguous_start_;
};

}  // namespace stfs
