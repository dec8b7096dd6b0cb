// Gathers a box from elements that can only be had in runs, such as a file that is not mapped,
// joining runs where that is cheaper than starting another.
#pragma once

#include "base/bytes.h"
#include "base/function_ref.h"
#include "io/source.h"
#include "tensor/box.h"
#include "tensor/dtype.h"

namespace stfs {

// Reading through a gap of this size costs about as much as starting another run.
inline constexpr uint64_t cheap_gap_in_bytes = 4 * KiB;
inline constexpr uint64_t cheap_remote_gap = 32 * KiB;  // The same, for another request.

// The elements lie one after another, from byte 0. F4 has two in each byte.
class Runs {
 public:
  using Read = FunctionRef<void(uint64_t offset, MutableBytes out)>;
  using Hint = FunctionRef<void(uint64_t offset, uint64_t length)>;

  explicit Runs(Dtype dtype)
      : is_nibbles_(dtype == Dtype::f4), width_(std::max<size_t>(width_of(dtype), 1)) {}

  void gather(const Box& box, Read read, std::byte* out) const;
  void gather_from_memory(const Box& box, const std::byte* source, std::byte* out) const;

  // Passes on the ranges that are worth fetching ahead for this box.
  void prefetch(const Box& box, const Source& source, Hint hint) const;

 private:
  struct ByteRange {
    uint64_t offset;
    uint64_t length;
  };

  ByteRange bytes_under(const Box& box) const;
  bool is_dense(const Box& box, uint64_t gap) const;
  void gather_tile(const Box& box, Read read, std::byte* out) const;

  bool is_nibbles_;
  size_t width_;
};

}  // namespace stfs
