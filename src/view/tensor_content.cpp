#include "view/tensor_content.h"

#include <array>

#include "base/checked.h"
#include "base/scratch.h"
#include "io/touch_mapping.h"
#include "tensor/kernels/convert.h"
#include "tensor/kernels/encoding.h"

namespace stfs {
namespace {

constexpr uint64_t staging_size = 1 * MiB;

constexpr uint64_t prefetch_step = 4 * MiB;
constexpr uint64_t prefetch_distance = 4 * prefetch_step;

Tensor prepared_for_reading(Tensor tensor) {
  if (is_packed(tensor.dtype())) tensor = tensor.packed_bytes();
  if (!tensor.conversions.empty()) {
    if (ElementsPtr converted = tensor.elements->converted_to(tensor.conversions.front())) {
      tensor.elements = std::move(converted);
      tensor.conversions.erase(tensor.conversions.begin());
    }
  }
  tensor.layout = tensor.layout.simplified();
  return tensor;
}

const std::byte* find_mapped_run(const Tensor& tensor) {
  const Elements& elements = *tensor.elements;
  const std::optional<Elements::Placement> place = elements.placement();
  if (!place || place->storage->mapping() == nullptr || is_packed(elements.dtype())) return nullptr;
  const std::optional<uint64_t> start = tensor.layout.contiguous_start();
  return start ? place->storage->mapping() + place->origin + *start * elements.width() : nullptr;
}

// Takes elements through each conversion in turn. Owns nothing, so it may run in `touch_mapping`.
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

Cost cost_of(const Tensor& tensor) {
  if (tensor.elements->is_reduction()) return Cost::reduced;
  if (tensor.source().is_remote()) return Cost::remote;
  const bool is_in_runs =
      tensor.elements->lies_in_runs() && tensor.is_unchanged() && tensor.layout.contiguous_start();
  return is_in_runs || tensor.source_offset() ? Cost::stored : Cost::computed;
}

TensorContent::TensorContent(Tensor tensor)
    : size_(tensor.size()),
      tensor_(prepared_for_reading(std::move(tensor))),
      width_(width_of(tensor_.dtype())),
      mapped_run_(find_mapped_run(tensor_)) {}

bool TensorContent::lend(uint64_t offset, size_t length, Borrower borrow) const {
  if (!tensor_.is_unchanged()) return false;
  const auto hand_over = [&](Bytes bytes) {
    prefetch_after(offset / width_, length / width_);
    tensor_.elements->verify();
    borrow(bytes);
  };
  if (tensor_.elements->lies_in_runs() && !bands_.are_used())
    return lend_from_run(offset, length, borrow);
  if (mapped_run_ == nullptr) return bands_.lend(offset, length, hand_over);
  hand_over({mapped_run_ + offset, length});
  tensor_.elements->verify();
  return true;
}

std::optional<Content::Place> TensorContent::place_of(uint64_t offset, uint64_t /*length*/) const {
  const std::optional<uint64_t> start = tensor_.source_offset();
  return start ? std::optional(Place{&tensor_.source(), *start + offset}) : std::nullopt;
}

bool TensorContent::lend_from_run(uint64_t offset, size_t length, Borrower borrow) const {
  const std::optional<uint64_t> start = tensor_.layout.contiguous_start();
  const uint64_t skipped = offset % width_;
  const auto place = start ? tensor_.elements->placement_of(*start + offset / width_,
                                                            divide_up(skipped + length, width_))
                           : std::nullopt;
  if (!place || place->storage->mapping() == nullptr) return false;
  prefetch_after(offset / width_, length / width_);
  place->storage->source().verify();
  borrow({place->storage->mapping() + place->origin + skipped, length});
  place->storage->source().verify();
  return true;
}

void TensorContent::read(uint64_t offset, MutableBytes out) const {
  prefetch_after(offset / width_, out.size() / width_);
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
  tensor_.elements->verify_what_was_read();
}

void TensorContent::read_elements(uint64_t first, uint64_t count, std::byte* out) const {
  if (tensor_.conversions.empty()) {
    bands_.read(first, count, out);
  } else {
    read_converted(first, count, out);
  }
  if (tensor_.big_endian) swap_bytes(tensor_.dtype(), {out, count * width_});
}

void TensorContent::read_converted(uint64_t first, uint64_t count, std::byte* out) const {
  const Elements& elements = *tensor_.elements;
  const Dtype from = elements.dtype();
  if (mapped_run_ != nullptr) {
    const std::byte* in_place = mapped_run_ + first * elements.width();
    return touch_mapping(*elements.placement()->storage,
                         [&] { convert_through(from, in_place, tensor_.conversions, out, count); });
  }
  const uint64_t batch = std::min(count, staging_size / elements.width());
  const Scratch staged(batch * elements.width());
  for (uint64_t done = 0; done < count; done += batch) {
    const uint64_t taken = std::min(batch, count - done);
    bands_.read(first + done, taken, staged.data());
    convert_through(from, staged.data(), tensor_.conversions, out + done * width_, taken);
  }
}

// No reader is tracked. Whichever read crosses a multiple of the step asks for a later step, so a
// sequential reader keeps a constant distance in flight, and a read elsewhere costs only itself.
void TensorContent::prefetch_after(uint64_t first, uint64_t count) const {
  const Elements& elements = *tensor_.elements;
  const auto prefetch = [&](uint64_t from, uint64_t to) {
    for_each_box(tensor_.layout, from, to - from, [&](const Box& box) { elements.prefetch(box); });
  };
  if (is_remote_) {
    // The scattered pieces of this very read are then fetched side by side.
    if (!bands_.are_used()) prefetch(first, first + count);
    return;
  }
  const uint64_t step = prefetch_step / elements.width();
  const uint64_t end = first + count;
  if (end / step == first / step) return;

  // The distance builds up over the first steps, so that `head` does not pay for all of it.
  const uint64_t total = tensor_.layout.count();
  const auto frontier = [&](uint64_t position) {
    const uint64_t passed = position / step * step;
    return std::min(total, passed + std::min(passed, prefetch_distance / elements.width()));
  };
  const uint64_t from = std::max(frontier(first), std::min(total, end));
  const uint64_t to = frontier(end);
  if (from < to) prefetch(from, to);
}

}  // namespace stfs
