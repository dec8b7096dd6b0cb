#include "view/numbers.h"

#include "base/parallel.h"
#include "base/scratch.h"
#include "view/scan.h"

namespace stfs {
namespace {

Dtype number_dtype(Dtype dtype) {
  if (dtype == Dtype::f4) return Dtype::bf16;
  if (dtype == Dtype::c64) return Dtype::f32;
  if (dtype == Dtype::c128) return Dtype::f64;
  return kind_of(dtype) == DtypeKind::opaque ? Dtype::u8 : dtype;
}

Tensor unpacked(Tensor tensor) {
  if (tensor.dtype() == Dtype::f4) tensor.convert_to(number_dtype(Dtype::f4));
  return tensor;
}

}  // namespace

Numbers::Numbers(Tensor tensor)
    : dtype_(number_dtype(tensor.dtype())),
      bits_(bits_of(is_real(tensor.dtype()) ? tensor.dtype() : dtype_)),
      content_(unpacked(std::move(tensor))) {}

Bytes Numbers::read(uint64_t first, uint64_t count, MutableBytes buffer) const {
  const MutableBytes filled = buffer.first(count * width_of(dtype_));
  content_.read(first * width_of(dtype_), filled);
  return filled;
}

Statistics Numbers::measure(uint64_t first, uint64_t count, const std::stop_token& stop) const {
  const Scratch buffer(per_read * width_of(dtype_));
  Statistics total;
  for (uint64_t done = 0; done < count; done += per_read) {
    check_stop(stop);
    const uint64_t taken = std::min(per_read, count - done);
    total.append(stfs::measure(dtype_, read(first + done, taken, buffer.bytes()).data(), taken));
  }
  return total;
}

Shape position_of_number(uint64_t index, const Tensor& tensor) {
  const bool is_complex = kind_of(tensor.dtype()) == DtypeKind::complex;
  return position_of(is_complex ? index / 2 : index, tensor.layout.shape());
}

uint64_t number_at(const Shape& position, const Tensor& tensor) {
  uint64_t index = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    index = index * tensor.layout.axes()[axis].size() + position[axis];
  }
  return kind_of(tensor.dtype()) == DtypeKind::complex ? 2 * index : index;
}

}  // namespace stfs
