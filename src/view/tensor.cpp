#include "view/tensor.h"

#include "base/error.h"
#include "io/source.h"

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
  if (kind_of(dtype()) == DtypeKind::opaque) {
    fail(EINVAL, "{} has no agreed packing, so only its bytes can be read", code_of(dtype()));
  }
  if (target != dtype()) conversions.push_back(target);
}

}  // namespace stfs
