// An array as a recipe: which elements it has, and what happens to each on the way out. It holds no
// data, and its sources outlive it.
#pragma once

#include <optional>
#include <vector>

#include "view/elements.h"

namespace stfs {

struct Tensor {
  ElementsPtr elements;
  Layout layout;
  std::vector<Dtype> conversions;  // In order; each one rounds.
  bool big_endian = false;

  Dtype dtype() const { return conversions.empty() ? elements->dtype() : conversions.back(); }

  // Fails with EFBIG if it overflows.
  uint64_t size() const;

  const Source& source() const { return *elements->sources().front(); }

  // Whether each element comes out as `elements` gives it.
  bool is_unchanged() const { return conversions.empty() && !swaps_bytes(); }
  bool swaps_bytes() const { return big_endian && width_of(dtype()) > 1; }

  // Where the bytes start in the source file, if they are one unchanged run of it.
  std::optional<uint64_t> source_offset() const;

  bool has_values() const { return elements->why_no_values().empty(); }

  // Fails with EINVAL if the dtype has no conversion.
  void convert_to(Dtype target);

  // The tensor's stored bytes, as U8. Its dtype is packed, and it lies in whole blocks.
  Tensor packed_bytes() const;
};

}  // namespace stfs
