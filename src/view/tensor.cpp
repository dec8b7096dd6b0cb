#include "view/tensor.h"

#include "base/error.h"

namespace stfs {

uint64_t Tensor::size() const {
  const std::optional<uint64_t> bytes = byte_count(dtype(), layout.count());
  if (!bytes) fail(EFBIG, "the size of {} {} elements overflows", layout.count(), code_of(dtype()));
  return *bytes;
}

std::optional<uint64_t> Tensor::source_offset() const {
  const std::optional<Elements::Placement> place = elements->placement();
  if (!place || place->storage != &source() || !is_unchanged()) return std::nullopt;
  const std::optional<uint64_t> start = layout.contiguous_start();
  const std::optional<uint64_t> skipped = start ? byte_count(dtype(), *start) : std::nullopt;
  return skipped ? std::optional(place->origin + *skipped) : std::nullopt;
}

void Tensor::convert_to(Dtype target) {
  if (kind_of(dtype()) == DtypeKind::complex) {
    fail(EINVAL, "{} is complex, and cannot be converted to {}", code_of(dtype()), code_of(target));
  }
  if (const std::string reason = elements->why_no_values(); !reason.empty())
    fail(EINVAL, "only its bytes can be read, as {}", reason);
  if (is_block_type(dtype())) elements = elements->converted_to(target);
  if (target != dtype()) conversions.push_back(target);
}

Tensor Tensor::packed_bytes() const {
  return {elements->packed_bytes(), layout.in_bytes(block_of(dtype())).value()};
}

}  // namespace stfs
