// A tensor's bytes: row-major, with no header. A read makes only its own range, and succeeds only
// if the source was unchanged when it had finished.
#pragma once

#include "content/content.h"
#include "view/element_reader.h"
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

  Tensor tensor_;
  uint64_t size_;
  ElementReader reader_;
  size_t width_;  // Of an element of the output; packed bytes count as elements.
};

}  // namespace stfs
