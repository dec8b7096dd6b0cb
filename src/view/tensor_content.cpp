#include "view/tensor_content.h"

#include <array>

#include "base/scratch.h"
#include "io/source.h"
#include "io/touch_mapping.h"
#include "tensor/kernels/convert.h"

namespace stfs {
namespace {

// Large, because a transposition uses its cache lines better the more rows it makes at once.
constexpr uint64_t staging_size = 1 * MiB;

ElementReader reader_for(const Tensor& tensor) {
  const unsigned bits = bits_of(tensor.stored);
  if (is_packed(tensor.dtype())) {
    return {*tensor.storage, tensor.origin, tensor.layout.in_bytes(bits).value(), 8};
  }
  return {*tensor.storage, tensor.origin, tensor.layout, bits};
}

// Takes elements through each conversion in turn. It owns nothing, so it may read a mapping.
void convert_through(Dtype from, const std::byte* source, std::span<const Dtype> conversions,
                     std::byte* out, uint64_t count) {
  if (conversions.size() == 1) return convert(from, source, conversions[0], out, count);

  constexpr uint64_t batch = 1024;
  std::array<std::array<std::byte, batch * sizeof(double)>, 2> between;
  for (uint64_t done = 0; done < count; done += batch) {
    const std::byte* input = source + done * std::max<size_t>(width_of(from), 1);
    for (size_t i = 0; i < conversions.size(); ++i) {
      const Dtype to = conversions[i];
      std::byte* output =
          i + 1 == conversions.size() ? out + done * width_of(to) : between[i % 2].data();
      convert(i == 0 ? from : conversions[i - 1], input, to, output, std::min(batch, count - done));
      input = output;
    }
  }
}

}  // namespace

TensorContent::TensorContent(Tensor tensor)
    : tensor_(std::move(tensor)),
      size_(tensor_.size()),
      reader_(reader_for(tensor_)),
      width_(std::max<size_t>(width_of(tensor_.dtype()), 1)) {}

Bytes TensorContent::mapped(uint64_t offset, size_t length) const {
  const std::byte* start = tensor_.is_unchanged() ? reader_.in_mapping(0) : nullptr;
  if (start == nullptr) return {};
  reader_.prefetch_after(offset / width_, length / width_);
  tensor_.storage->source().verify();
  return {start + offset, length};
}

uint64_t TensorContent::band_end(uint64_t offset) const {
  return reader_.band_end(offset / width_) * width_;
}

void TensorContent::read(uint64_t offset, MutableBytes out) const {
  reader_.prefetch_after(offset / width_, out.size() / width_);
  while (!out.empty()) {
    const uint64_t element = offset / width_;
    const size_t skipped = offset % width_;
    size_t length = out.size() / width_ * width_;
    if (skipped == 0 && length > 0) {
      read_elements(element, length / width_, out.data());
    } else {
      std::array<std::byte, 16> whole;
      read_elements(element, 1, whole.data());
      length = std::min(out.size(), width_ - skipped);
      std::memcpy(out.data(), whole.data() + skipped, length);
    }
    offset += length;
    out = out.subspan(length);
  }
  tensor_.storage->source().verify();
}

void TensorContent::read_elements(uint64_t first, uint64_t count, std::byte* out) const {
  const MutableBytes elements(out, count * width_);
  if (tensor_.conversions.empty()) {
    reader_.read(first, count, out);
    decode(tensor_.encoding, tensor_.stored, elements);
  } else {
    read_converted(first, count, out);
  }
  if (tensor_.big_endian) swap_bytes(tensor_.dtype(), elements);
}

void TensorContent::read_converted(uint64_t first, uint64_t count, std::byte* out) const {
  const std::byte* in_place = tensor_.encoding.is_plain() ? reader_.in_mapping(first) : nullptr;
  if (in_place != nullptr) {
    return touch_mapping(*tensor_.storage, [&] {
      convert_through(tensor_.stored, in_place, tensor_.conversions, out, count);
    });
  }
  const uint64_t batch = std::min(count, staging_size / reader_.width());
  const Scratch staged(batch * reader_.width());
  for (uint64_t done = 0; done < count; done += batch) {
    const uint64_t taken = std::min(batch, count - done);
    reader_.read(first + done, taken, staged.data());
    decode(tensor_.encoding, tensor_.stored, staged.bytes().first(taken * reader_.width()));
    convert_through(tensor_.stored, staged.data(), tensor_.conversions, out + done * width_, taken);
  }
}

}  // namespace stfs
