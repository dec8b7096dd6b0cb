#include "view/block_values.h"

#include <array>

#include "base/checked.h"
#include "base/scratch.h"
#include "io/touch_mapping.h"
#include "tensor/kernels/blocks.h"
#include "tensor/kernels/convert.h"
#include "view/stored_elements.h"

namespace stfs {
namespace {

// Both are whole blocks of any type. The first is what one `pread` fetches; the second stays in the
// first-level cache on its way to another dtype.
constexpr uint64_t values_per_read = 256 * KiB;
constexpr uint64_t values_per_stage = 2 * KiB;

// Every read is of whole values.
class DecodedBlocks final : public Storage {
 public:
  DecodedBlocks(const Storage& stored, uint64_t origin, Dtype type, Dtype dtype)
      : stored_(stored), origin_(origin), type_(type), dtype_(dtype) {}

  const Source& source() const override { return stored_.source(); }
  uint64_t size() const override {
    return (stored_.size() - origin_) / block_.bytes * block_.elements * width_;
  }

  void read(uint64_t offset, MutableBytes out) const override {
    for (uint64_t first = offset / width_; !out.empty();) {
      const uint64_t count =
          std::min(out.size() / width_, values_per_read - first % block_.elements);
      const auto [start, length] = blocks_under(first, count);
      const uint64_t skipped = first % block_.elements;
      if (const std::byte* mapping = stored_.mapping()) {
        const std::byte* blocks = mapping + start;
        touch_mapping(stored_, [&] { decode(blocks, skipped, count, out.data()); });
      } else {
        const Scratch blocks(length);
        stored_.read(start, blocks.bytes());
        decode(blocks.data(), skipped, count, out.data());
      }
      first += count;
      out = out.subspan(count * width_);
    }
  }

  void prefetch(uint64_t offset, uint64_t length) const override {
    const auto [start, stored_length] = blocks_under(offset / width_, length / width_);
    stored_.prefetch(start, stored_length);
  }

 private:
  // Their offset in the stored bytes, and their length.
  std::pair<uint64_t, uint64_t> blocks_under(uint64_t first, uint64_t count) const {
    return {origin_ + first / block_.elements * block_.bytes,
            divide_up(first % block_.elements + count, block_.elements) * block_.bytes};
  }

  void decode(const std::byte* blocks, uint64_t skipped, uint64_t count, std::byte* out) const {
    while (count > 0) {
      uint64_t taken = count - count % block_.elements;
      if (dtype_ == Dtype::f32 && skipped == 0 && taken > 0) {
        decode_blocks(type_, blocks, taken / block_.elements, reinterpret_cast<float*>(out));
      } else {
        alignas(64) std::array<float, values_per_stage> stage;
        taken = std::min(count, stage.size() - skipped);
        decode_blocks(type_, blocks, divide_up(skipped + taken, block_.elements), stage.data());
        convert(Dtype::f32, reinterpret_cast<const std::byte*>(&stage[skipped]), dtype_, out,
                taken);
      }
      blocks += (std::exchange(skipped, 0) + taken) / block_.elements * block_.bytes;
      out += taken * width_;
      count -= taken;
    }
  }

  const Storage& stored_;
  uint64_t origin_;
  Dtype type_;
  Dtype dtype_;
  Block block_ = block_of(type_);
  size_t width_ = width_of(dtype_);
};

struct BlockValues {
  BlockValues(const Storage& stored, uint64_t origin, Dtype type, Dtype dtype)
      : decoded(stored, origin, type, dtype), elements(decoded, 0, dtype) {}

  DecodedBlocks decoded;
  StoredElements elements;
};

}  // namespace

ElementsPtr make_block_values(const Storage& storage, uint64_t origin, Dtype type, Dtype dtype) {
  const auto values = std::make_shared<BlockValues>(storage, origin, type, dtype);
  return {values, &values->elements};
}

}  // namespace stfs
