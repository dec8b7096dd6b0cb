#include "view/computed_elements.h"

#include <array>

#include "base/checked.h"
#include "base/scratch.h"
#include "io/touch_mapping.h"
#include "tensor/kernels/blocks.h"
#include "tensor/kernels/convert.h"

namespace stfs {
namespace {

// Both are whole blocks of any type. The first is what one `pread` fetches; the second stays in the
// first-level cache on its way to another dtype.
constexpr uint64_t values_per_read = 256 * KiB;
constexpr uint64_t values_per_stage = 2 * KiB;

class BlockValues final : public ComputedElements {
 public:
  BlockValues(const Storage& stored, uint64_t origin, Dtype type, Dtype dtype)
      : ComputedElements(dtype), stored_(stored), origin_(origin), type_(type) {
    draw_on(&stored.source());
  }

  void prefetch(const Box& box) const override {
    Runs(dtype()).prefetch(
        box, stored_.source().is_remote(), [&](uint64_t offset, uint64_t length) {
          const auto [start, stored_length] = blocks_under(offset / width(), length / width());
          stored_.prefetch(start, stored_length);
        });
  }

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override {
    for (const uint64_t end = first + count; first < end;) {
      const uint64_t skipped = first % block_.elements;
      const uint64_t taken = std::min(end - first, values_per_read - skipped);
      const auto [start, length] = blocks_under(first, taken);
      if (const std::byte* mapping = stored_.mapping()) {
        const std::byte* blocks = mapping + start;
        touch_mapping(stored_, [&] { decode(blocks, skipped, taken, out); });
      } else {
        const Scratch blocks(length);
        stored_.read(start, blocks.bytes());
        decode(blocks.data(), skipped, taken, out);
      }
      first += taken;
      out += taken * width();
    }
  }

  // The offset and the length of the stored blocks that hold these values.
  std::pair<uint64_t, uint64_t> blocks_under(uint64_t first, uint64_t count) const {
    return {origin_ + first / block_.elements * block_.bytes,
            divide_up(first % block_.elements + count, block_.elements) * block_.bytes};
  }

  void decode(const std::byte* blocks, uint64_t skipped, uint64_t count, std::byte* out) const {
    while (count > 0) {
      uint64_t taken = count - count % block_.elements;
      if (dtype() == Dtype::f32 && skipped == 0 && taken > 0) {
        decode_blocks(type_, blocks, taken / block_.elements, reinterpret_cast<float*>(out));
      } else {
        alignas(64) std::array<float, values_per_stage> stage;
        taken = std::min(count, stage.size() - skipped);
        decode_blocks(type_, blocks, divide_up(skipped + taken, block_.elements), stage.data());
        convert(Dtype::f32, reinterpret_cast<const std::byte*>(&stage[skipped]), dtype(), out,
                taken);
      }
      blocks += (std::exchange(skipped, 0) + taken) / block_.elements * block_.bytes;
      out += taken * width();
      count -= taken;
    }
  }

  const Storage& stored_;
  uint64_t origin_;
  Dtype type_;
  Block block_ = block_of(type_);
};

}  // namespace

ElementsPtr make_block_values(const Storage& storage, uint64_t origin, Dtype type, Dtype dtype) {
  return std::make_shared<BlockValues>(storage, origin, type, dtype);
}

}  // namespace stfs
