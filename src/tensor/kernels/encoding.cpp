#include "tensor/kernels/encoding.h"

#include <algorithm>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stfs::HWY_NAMESPACE {
namespace {

void reverse_groups(uint8_t* bytes, size_t size, size_t width) {
  size_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<uint8_t> d;
  HWY_ALIGN uint8_t order[16];
  for (size_t i = 0; i < 16; ++i) order[i] = static_cast<uint8_t>(i ^ (width - 1));
  const auto shuffle = hn::LoadDup128(d, order);
  for (; done + hn::Lanes(d) <= size; done += hn::Lanes(d)) {
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, bytes + done), shuffle), d, bytes + done);
  }
#endif
  for (; done < size; done += width) std::reverse(bytes + done, bytes + done + width);
}

}  // namespace
}  // namespace stfs::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stfs {

HWY_EXPORT(reverse_groups);

namespace {

size_t part_width(Dtype dtype) {
  return kind_of(dtype) == DtypeKind::complex ? width_of(dtype) / 2 : width_of(dtype);
}

void flip_signs(MutableBytes elements, size_t first_sign_byte, size_t step) {
  for (size_t i = first_sign_byte; i < elements.size(); i += step) elements[i] ^= std::byte{0x80};
}

void negate_integers(MutableBytes elements, size_t width) {
  for (size_t i = 0; i < elements.size(); i += width) {
    uint64_t value = 0;
    std::memcpy(&value, &elements[i], width);
    value = -value;
    std::memcpy(&elements[i], &value, width);
  }
}

}  // namespace

void swap_bytes(Dtype dtype, MutableBytes elements) {
  const size_t width = part_width(dtype);
  if (width < 2) return;
  auto* bytes = reinterpret_cast<uint8_t*>(elements.data());
  HWY_DYNAMIC_DISPATCH(reverse_groups)(bytes, elements.size(), width);
}

void decode(Encoding encoding, Dtype dtype, MutableBytes elements) {
  if (is_packed(dtype)) return;
  const DtypeKind kind = kind_of(dtype);
  const size_t part = part_width(dtype);
  if (encoding.big_endian) swap_bytes(dtype, elements);
  if (encoding.conjugated && kind == DtypeKind::complex)
    flip_signs(elements, 2 * part - 1, 2 * part);
  if (!encoding.negated) return;
  if (kind == DtypeKind::floating || kind == DtypeKind::complex) {
    flip_signs(elements, part - 1, part);
  } else {
    negate_integers(elements, part);
  }
}

}  // namespace stfs
#endif
