#include "measure/numbers.h"

#include <cmath>

#include "base/scratch.h"
#include "runtime/cancellation.h"

namespace stfs {
namespace {

Dtype number_dtype(const Tensor& tensor) {
  const Dtype dtype = tensor.dtype();
  if (!tensor.has_values()) return Dtype::u8;
  if (dtype == Dtype::f4) return Dtype::bf16;
  if (dtype == Dtype::c64 || is_block_type(dtype)) return Dtype::f32;
  return dtype == Dtype::c128 ? Dtype::f64 : dtype;
}

Tensor unpacked(Tensor tensor, Dtype dtype) {
  if (is_packed(tensor.dtype()) && tensor.has_values()) tensor.convert_to(dtype);
  return tensor;
}

}  // namespace

Numbers::Numbers(Tensor tensor)
    : dtype_(number_dtype(tensor)),
      block_(block_of(is_packed(tensor.dtype()) && tensor.has_values() ? tensor.dtype() : dtype_)),
      content_(unpacked(std::move(tensor), dtype_)) {}

Bytes Numbers::read(uint64_t first, uint64_t count, MutableBytes buffer) const {
  const MutableBytes filled = buffer.first(count * width_of(dtype_));
  content_.read(first * width_of(dtype_), filled);
  return filled;
}

Statistics Numbers::measure(uint64_t first, uint64_t count) const {
  const Scratch buffer(per_read * width_of(dtype_));
  Statistics total;
  for (uint64_t done = 0; done < count; done += per_read) {
    Cancellation::check();
    const uint64_t taken = std::min(per_read, count - done);
    total.append(stfs::measure(dtype_, read(first + done, taken, buffer.bytes()).data(), taken));
  }
  return total;
}

std::optional<double> Numbers::finite_peak(uint64_t first, uint64_t count) const {
  if (dtype_ != Dtype::f16 && dtype_ != Dtype::bf16 && dtype_ != Dtype::f32) return std::nullopt;
  const Scratch buffer(per_read * width_of(dtype_));
  double largest = 0;
  for (uint64_t done = 0; done < count; done += per_read) {
    Cancellation::check();
    const uint64_t taken = std::min(per_read, count - done);
    const double peak = peak_of(dtype_, read(first + done, taken, buffer.bytes()).data(), taken);
    if (!std::isfinite(peak)) return std::nullopt;
    largest = std::max(largest, peak);
  }
  return largest;
}

void Numbers::for_each(uint64_t first, uint64_t count,
                       FunctionRef<void(uint64_t, const std::byte*)> visit) const {
  const size_t width = width_of(dtype_);
  scan(content_, first * width, count * width, [&](Bytes piece) {
    for (size_t i = 0; i < piece.size(); i += width) visit(first++, &piece[i]);
  });
}

void read_side_by_side(const Numbers& a, const Numbers& b, uint64_t first, uint64_t count,
                       FunctionRef<void(uint64_t, uint64_t, Bytes, Bytes)> visit) {
  const Scratch a_buffer(Numbers::per_read * width_of(a.dtype()));
  const Scratch b_buffer(Numbers::per_read * width_of(b.dtype()));
  for (uint64_t at = first; at < first + count; at += Numbers::per_read) {
    Cancellation::check();
    const uint64_t length = std::min(Numbers::per_read, first + count - at);
    visit(at, length, a.read(at, length, a_buffer.bytes()), b.read(at, length, b_buffer.bytes()));
  }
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
