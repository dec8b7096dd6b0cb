// An array as a recipe: where its elements are stored, and what happens to each on the way out.
// It holds no data, and its storage outlives it.
#pragma once

#include <optional>
#include <vector>

#include "io/storage.h"
#include "tensor/kernels/encoding.h"
#include "tensor/layout.h"

namespace stfs {

struct Tensor {
  const Storage* storage = nullptr;
  uint64_t origin = 0;  // The byte of the storage from which the layout counts.
  Dtype stored = Dtype::u8;
  Encoding encoding;
  Layout layout;
  std::vector<Dtype> conversions;  // In order; each one rounds.
  bool big_endian = false;

  Dtype dtype() const { return conversions.empty() ? stored : conversions.back(); }

  // Fails with EFBIG if it overflows.
  uint64_t size() const;

  // Whether each element comes out as the bytes that are stored.
  bool is_unchanged() const { return encoding.is_plain() && conversions.empty() && !swaps_bytes(); }
  bool swaps_bytes() const { return big_endian && width_of(dtype()) > 1; }

  // Where the bytes start in the source file, if they are one unchanged run of it.
  std::optional<uint64_t> source_offset() const;

  // Fails with EINVAL if the dtype has no conversion.
  void convert_to(Dtype target);
};

}  // namespace stfs
