// The pieces that schemes are built from. Each checks its arguments, and fails with Damage.
#pragma once

#include "catalog/quantised/helper_names.h"
#include "catalog/quantised/schemes.h"

namespace stfs::quantised {

inline bool is_f8(Dtype dtype) {
  return kind_of(dtype) == DtypeKind::floating && bits_of(dtype) == 8;
}

inline uint64_t row_length_of(const Entry& entry) {
  return entry.shape().empty() ? 1 : entry.shape().back();
}

// The leaf of an FP8 weight's scale, which each publisher names differently. If the layer has none,
// the likeliest leaf.
std::string scale_beside(const Site& site);

// A whole number from 1 up, or else a Damage that names the key.
uint64_t count_in(json::Node value, std::string_view key);

// An operand with one number in each element.
Operand plain(const Entry& entry);
// The same for scales, which are floats. A U8 scale is read as `u8_means`.
Operand plain_scales(const Entry& entry, Dtype u8_means = Dtype::f8_e8m0);
Operand stream(const Entry& entry, Packing packing, uint64_t bits);

// Weights whose codes are one to an element, or a stream along each row. Neither has scales yet.
Weight of_elements(const Entry& codes);
Weight of_streams(const Entry& codes, uint64_t bits, std::optional<Dtype> read_as = std::nullopt);

// The shape that the scales of a weight have, once its blocks are set.
Shape block_counts(const Weight& weight);

// Gives the weight blocks of this size, and one of these scales for each.
void scale_by_blocks(Weight& weight, const Operand& scales, uint64_t rows, uint64_t columns);
// One scale for the whole weight, or one for each row. Returns which: "tensor" or "channel".
std::string_view scale_by_tensor_or_row(Weight& weight, const Operand& scales);
bool has_scale_for_each_row(const Weight& weight, const Entry& scales);

// E2M1 codes, two to a byte, with a scale for each `group` of a row.
Weight of_fp4(const Entry& codes, const Entry& scales, Dtype scale_dtype, uint64_t group);

}  // namespace stfs::quantised
