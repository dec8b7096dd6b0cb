// A tensor's bytes: row-major, with no header. Every read of a tensor or a view ends up here.
//
// Take a read of `w[:,::8].f32`, where `w` is BF16. Looking the name up (view/steps.h) read no
// data. It made a Tensor: the Elements of `w`, a Layout that picks every eighth column, and a
// conversion.
//
//   1. The range of bytes becomes a range of elements. One that is cut at either end is made whole,
//      on the stack.
//   2. The Layout cuts that range into boxes: a partial row, whole rows, and a partial row.
//   3. The Elements gather each box, from the mapping or with `pread`, into a reused buffer.
//   4. Each conversion rounds the values in turn, and `.be` swaps their bytes.
//   5. Every source is verified. So a read succeeds only if they were unchanged when it finished.
//
// No state is kept between reads, and a read makes only its own range. When the bytes are one
// unchanged run of a mapping, as for `w` or `w[3:9]`, `mapped` skips all of this.
#pragma once

#include "content/content.h"
#include "view/tensor.h"

namespace stfs {

class TensorContent final : public Content {
 public:
  // Packed elements that are not converted must lie in whole bytes.
  explicit TensorContent(Tensor tensor);

  uint64_t size() const override { return size_; }
  void read(uint64_t offset, MutableBytes out) const override;
  Bytes mapped(uint64_t offset, size_t length) const override;
  uint64_t band_end(uint64_t offset) const override;

 private:
  void read_elements(uint64_t first, uint64_t count, std::byte* out) const;
  void read_converted(uint64_t first, uint64_t count, std::byte* out) const;
  void prefetch_after(uint64_t first, uint64_t count) const;

  uint64_t size_;
  Tensor tensor_;                // With a simplified layout; and as bytes, if its dtype is packed.
  size_t width_;                 // Of an element of the output.
  const std::byte* mapped_run_;  // Null unless the elements lie in order in a mapping.
};

}  // namespace stfs
