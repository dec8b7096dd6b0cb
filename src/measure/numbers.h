// A tensor as a plain run of real numbers, each at least a byte wide, which is what the
// kernels take. A complex element is two numbers. Where values are unknown, as for F6, bytes
// stand in for them.
#pragma once

#include "tensor/kernels/statistics.h"
#include "view/tensor_content.h"

namespace stfs {

class Numbers {
 public:
  explicit Numbers(Tensor tensor);

  Dtype dtype() const { return dtype_; }
  uint64_t count() const { return content_.size() / width_of(dtype_); }

  // As many as stay in the cache while they are worked on.
  static constexpr uint64_t per_read = 64 * KiB;

  // How much of the tensor's size `count` numbers stand for.
  uint64_t bytes_under(uint64_t count) const { return count * block_.bytes / block_.elements; }

  // Returns the part of `buffer` that it filled.
  Bytes read(uint64_t first, uint64_t count, MutableBytes buffer) const;

  // Of a range of the numbers, on the calling thread. Fails with EINTR soon after it is cancelled.
  Statistics measure(uint64_t first, uint64_t count) const;

  // The same for the largest magnitude alone, which is much quicker. Gives nothing if a number is
  // not finite, or if the dtype has no such shortcut.
  std::optional<double> finite_peak(uint64_t first, uint64_t count) const;

  // Visits each number of a range, with its index. It is slow for a long range.
  void for_each(uint64_t first, uint64_t count,
                FunctionRef<void(uint64_t, const std::byte*)> visit) const;

 private:
  Dtype dtype_;
  Block block_;  // Of the numbers as they are stored.
  TensorContent content_;
};

// Reads the same range of both, `per_read` numbers at a time, and visits each pair of chunks with
// its first number's index and its count. Fails with EINTR soon after it is cancelled.
void read_side_by_side(const Numbers& a, const Numbers& b, uint64_t first, uint64_t count,
                       FunctionRef<void(uint64_t, uint64_t, Bytes, Bytes)> visit);

// The position, such as {5, 7}, of the element to which the tensor's number at `index` belongs.
Shape position_of_number(uint64_t index, const Tensor& tensor);

// The other way: the index of the first number of the element at this position.
uint64_t number_at(const Shape& position, const Tensor& tensor);

}  // namespace stfs
