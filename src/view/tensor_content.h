// A tensor's bytes: row-major, with no header. Every read of a tensor or a view ends up here.
//
// Take a read of `w[:,::8].f32`, where `w` is BF16. Looking the name up (view/steps.h) read
// no data. It made a Tensor: the Elements of `w`, a Layout that picks every eighth column,
// and a conversion.
//
//   1. The range of bytes becomes a range of elements. One that is cut at either end is made whole,
//      on the stack.
//   2. The Layout cuts that range into boxes: a partial row, whole rows, and a partial row.
//   3. The Elements gather each box, from the mapping or with `pread`, into a reused buffer.
//   4. Each conversion rounds the values in turn, and `.be` swaps their bytes.
//   5. Every source is verified. So a read succeeds only if they were unchanged when it finished.
//
// A read makes only its own range, unless the array is transposed: then steps 2 and 3 go through
// bands.h. When the bytes are one unchanged run of a mapping, as for `w` or `w[3:9]`, `lend` skips
// the first four steps.
#pragma once

#include "content/content.h"
#include "view/bands.h"
#include "view/tensor.h"

namespace stfs {

Cost cost_of(const Tensor& tensor);

class TensorContent final : public Content {
 public:
  // Packed elements that are not converted must lie in whole blocks.
  explicit TensorContent(Tensor tensor);

  uint64_t size() const override { return size_; }
  Cost cost() const override { return cost_of(tensor_); }
  void read(uint64_t offset, MutableBytes out) const override;
  bool lend(uint64_t offset, size_t length, Borrower borrow) const override;
  std::optional<Place> place_of(uint64_t offset, uint64_t length) const override;

  // Whether this content gains from being kept between reads.
  bool has_bands() const { return bands_.are_used(); }

 private:
  bool lend_from_run(uint64_t offset, size_t length, Borrower borrow) const;
  void read_elements(uint64_t first, uint64_t count, std::byte* out) const;
  void read_converted(uint64_t first, uint64_t count, std::byte* out) const;
  void prefetch_after(uint64_t first, uint64_t count) const;

  uint64_t size_;
  Tensor tensor_;                // With a simplified layout; and as bytes, if its dtype is packed.
  size_t width_;                 // Of an element of the output.
  const std::byte* mapped_run_;  // Null unless the elements lie in order in a mapping.
  bool is_remote_ = tensor_.source().is_remote();
  Bands bands_{*tensor_.elements, tensor_.layout};
};

}  // namespace stfs
