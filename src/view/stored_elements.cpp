#include "view/stored_elements.h"

#include <fmt/core.h>

#include <array>

#include "base/checked.h"
#include "base/scratch.h"
#include "io/touch_mapping.h"
#include "tensor/kernels/blocks.h"
#include "tensor/kernels/convert.h"
#include "tensor/kernels/one_pass.h"
#include "view/computed_elements.h"

namespace stfs {
namespace {

// Both are whole blocks of any type. The first is what one `pread` fetches; the second stays in the
// first-level cache on its way to another dtype.
constexpr uint64_t values_per_read = 256 * KiB;
constexpr uint64_t values_per_stage = 2 * KiB;

// The values of a tensor of a block type, decoded as they are read. The blocks start at byte
// `origin` of the storage, and their type must have a decoder. Each value is computed as F32, and
// rounded once to `dtype`.
class BlockValues final : public ComputedElements {
 public:
  BlockValues(const Storage& stored, uint64_t origin, Dtype type, Dtype dtype)
      : ComputedElements(dtype), stored_(stored), origin_(origin), type_(type) {
    draw_on(&stored.source());
  }

  void prefetch(const Box& box) const override {
    Runs(dtype()).prefetch(box, stored_.source(), [&](uint64_t offset, uint64_t length) {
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
      uint64_t taken = skipped == 0 ? count - count % block_.elements : 0;
      if (dtype() == Dtype::f32) {
        decode_blocks(type_, blocks, taken / block_.elements, reinterpret_cast<float*>(out));
      } else {
        taken = one_pass::decode_blocks(type_, blocks, {dtype(), out, taken});
      }
      if (taken == 0) {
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

// Each stored row is on another page, and finding that page costs as much as a few cache lines do.
constexpr uint64_t mapped_fetch = 256;

}  // namespace

void StoredElements::gather(const Box& box, std::byte* out) const {
  if (const std::byte* mapping = storage_.mapping()) {
    touch_mapping(storage_, [&] { runs_.gather_from_memory(box, mapping + origin_, out); });
  } else {
    runs_.gather(
        box, [&](uint64_t offset, MutableBytes run) { storage_.read(origin_ + offset, run); }, out);
  }
}

void StoredElements::finish(MutableBytes gathered) const {
  if (!encoding_.is_plain()) decode(encoding_, dtype(), gathered);
}

void StoredElements::prefetch(const Box& box) const {
  runs_.prefetch(box, *source_, [&](uint64_t offset, uint64_t length) {
    storage_.prefetch(origin_ + offset, length);
  });
}

std::optional<Elements::Placement> StoredElements::placement() const {
  if (!encoding_.is_plain() && !is_block_type(dtype())) return std::nullopt;
  return Placement{&storage_, origin_};
}

uint64_t StoredElements::fetch_length() const {
  if (storage_.mapping() != nullptr) return mapped_fetch / width();
  if (storage_.is_stream()) return storage_.size() / width();
  return (source_->is_remote() ? cheap_remote_gap : cheap_gap_in_bytes) / width();
}

std::string StoredElements::why_no_values() const {
  if (kind_of(dtype()) == DtypeKind::opaque)
    return fmt::format("{} has no agreed packing", code_of(dtype()));
  if (!is_block_type(dtype())) return "";
  if (encoding_.big_endian)
    return "a big-endian file does not say in which byte order the scales in its blocks are";
  if (encoding_.scaled_elsewhere)
    return fmt::format("a .scale tensor applies to these {} blocks too", code_of(dtype()));
  return why_no_decoder(dtype());
}

ElementsPtr StoredElements::converted_to(Dtype target) const {
  if (!is_block_type(dtype())) return nullptr;
  return std::make_shared<BlockValues>(storage_, origin_, dtype(), target);
}

ElementsPtr StoredElements::packed_bytes() const {
  return std::make_shared<StoredElements>(storage_, origin_, Dtype::u8);
}

}  // namespace stfs
