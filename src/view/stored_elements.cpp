#include "view/stored_elements.h"

#include <fmt/core.h>

#include "io/touch_mapping.h"
#include "tensor/kernels/blocks.h"
#include "view/computed_elements.h"

namespace stfs {
namespace {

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
  runs_.prefetch(box, source_->is_remote(), [&](uint64_t offset, uint64_t length) {
    storage_.prefetch(origin_ + offset, length);
  });
}

std::optional<Elements::Placement> StoredElements::placement() const {
  if (!encoding_.is_plain() && !is_block_type(dtype())) return std::nullopt;
  return Placement{&storage_, origin_};
}

uint64_t StoredElements::fetch_length() const {
  if (storage_.mapping() != nullptr) return mapped_fetch / width();
  return (storage_.is_stream() ? storage_.size() : cheap_gap_in_bytes) / width();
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
  return is_block_type(dtype()) ? make_block_values(storage_, origin_, dtype(), target) : nullptr;
}

ElementsPtr StoredElements::packed_bytes() const {
  return std::make_shared<StoredElements>(storage_, origin_, Dtype::u8);
}

}  // namespace stfs
