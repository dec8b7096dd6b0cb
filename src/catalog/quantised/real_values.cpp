// The Elements of a quantised weight. Each tile (view/tiles.h) is decoded from its own codes and
// scales.
#include <algorithm>

#include "base/checked.h"
#include "base/text.h"
#include "catalog/quantised/operand_reader.h"
#include "catalog/quantised/recipe.h"
#include "tensor/kernels/convert.h"
#include "view/computed_elements.h"

namespace stfs::quantised {
namespace {

// Multiplying by reciprocals would round twice.
void divide_by_scales(const Scaling& scaling, uint64_t first, std::span<float> values) {
  while (!values.empty()) {
    const uint64_t count =
        std::min<uint64_t>(values.size(), scaling.block_length - first % scaling.block_length);
    apply_scaling(
        {.scale = {nullptr, 1}, .divisor = scaling.scale.at(first / scaling.block_length)}, 0,
        values.first(count));
    first += count;
    values = values.subspan(count);
  }
}

// Decodes one tile, or rectangle, at a time. Only the tile's own codes and scales are read, and
// each value stays in the first-level cache until it is rounded.
class TileDecoder {
 public:
  // `dtype` is a conversion target.
  TileDecoder(const Recipe& recipe, Dtype dtype)
      : recipe_(recipe),
        dtype_(dtype),
        codes_(recipe.codes),
        scales_(recipe.scales),
        zeros_(recipe.zeros),
        biases_(recipe.biases) {
    if (recipe.global_scale != nullptr) read_numbers(*recipe.global_scale, {&global_scale_, 1});
  }

  // Writes the values in row-major order. Fails with EIO if a row's group does not exist.
  void decode(const Rectangle& tile, std::byte* out) {
    const uint64_t block = recipe_.block_columns;
    const uint64_t first_block = tile.columns.first / block;
    const uint64_t blocks = divide_up(tile.columns.end(), block) - first_block;
    find_factor_rows(tile.rows);
    read_factors({first_block, blocks});
    const OperandReader::Tile codes(codes_, tile);
    std::vector<float> divisors(tile.rows.count, recipe_.divisor);
    if (recipe_.row_divisors != nullptr)
      read_numbers(*recipe_.row_divisors, divisors, tile.rows.first);
    const auto scale = recipe_.scales_divide ? divide_by_scales : apply_scaling;

    alignas(64) std::array<float, 2048> pending;
    size_t filled = 0;
    const auto round_pending = [&] {
      convert(Dtype::f32, std::as_bytes(std::span(pending)).data(), dtype_, out, filled);
      out += std::exchange(filled, 0) * width_of(dtype_);
    };
    for (uint64_t i = 0; i < tile.rows.count; ++i) {
      const uint64_t start =
          (std::ranges::lower_bound(rows_read_, factor_rows_[i]) - rows_read_.begin()) * blocks;
      const Scaling scaling{zeros_.row(start, recipe_.zero), scales_.row(start, recipe_.scale),
                            divisors[i], biases_.row(start, recipe_.bias), block};
      uint64_t column = tile.columns.first;
      if (const size_t done =
              recipe_.scales_divide
                  ? 0
                  : codes.decode_in_one_pass(
                        tile.rows.first + i, column, scaling, column - first_block * block,
                        {dtype_, out + filled * width_of(dtype_), tile.columns.count})) {
        round_pending();
        out += done * width_of(dtype_);
        column += done;
      }
      while (column < tile.columns.end()) {
        const std::span<float> values(
            &pending[filled], std::min(pending.size() - filled, tile.columns.end() - column));
        codes.decode(tile.rows.first + i, column, values);
        scale(scaling, column - first_block * block, values);
        column += values.size();
        filled += values.size();
        if (filled == pending.size()) round_pending();
      }
    }
    round_pending();
  }

 private:
  // The part of the scales, zero points or biases that the current tile needs.
  struct Factors {
    explicit Factors(const Operand& operand) {
      if (operand.tensor != nullptr) reader.emplace(operand);
    }
    Factor row(uint64_t start, float otherwise) const {
      return {reader ? &values[start] : nullptr, otherwise};
    }

    std::optional<OperandReader> reader;
    std::vector<float> values;
  };

  void find_factor_rows(Stretch rows) {
    factor_rows_.resize(rows.count);
    if (recipe_.groups == nullptr || !find_groups(rows)) {
      const uint64_t for_a_matrix =
          recipe_.matrices_share_scales ? 0 : divide_up(recipe_.rows, recipe_.block_rows);
      for (uint64_t row = rows.first; row < rows.end(); ++row) {
        factor_rows_[row - rows.first] =
            row / recipe_.rows * for_a_matrix + row % recipe_.rows / recipe_.block_rows;
      }
    }
    rows_read_ = factor_rows_;
    std::ranges::sort(rows_read_);
    rows_read_.erase(std::unique(rows_read_.begin(), rows_read_.end()), rows_read_.end());
  }

  // Returns false if the groups were never filled in, which -1 in every place means.
  bool find_groups(Stretch rows) {
    float first_group = 0;
    std::vector<float> groups(rows.count);
    read_numbers(*recipe_.groups, {&first_group, 1});
    read_numbers(*recipe_.groups, groups, rows.first);
    const bool is_unset = first_group == -1 && recipe_.block_rows > 0;
    for (uint64_t i = 0; i < rows.count; ++i) {
      const double group = groups[i];
      if (is_unset ? group != -1 : group < 0 || group >= static_cast<double>(recipe_.group_count)) {
        fail(EIO, "{}: tensor {} holds {} at position {}, but the groups are 0 to {}",
             recipe_.groups->source().path(), quote(recipe_.groups->name()), is_unset ? -1 : group,
             is_unset ? 0 : rows.first + i, recipe_.group_count - 1);
      }
      if (!is_unset) factor_rows_[i] = static_cast<uint64_t>(group);
    }
    return !is_unset;
  }

  void read_factors(Stretch columns) {
    for (Factors* factors : {&scales_, &zeros_, &biases_}) {
      if (!factors->reader) continue;
      factors->values.resize(rows_read_.size() * columns.count);
      for (size_t first = 0, count = 1; first < rows_read_.size(); first += count, count = 1) {
        while (first + count < rows_read_.size() &&
               rows_read_[first + count] == rows_read_[first] + count)
          ++count;
        factors->reader->read(
            {{rows_read_[first], count}, columns},
            std::span(factors->values).subspan(first * columns.count, count * columns.count));
      }
    }
    if (recipe_.zero != 0) {
      for (float& zero : zeros_.values) zero += recipe_.zero;
    }
    if (recipe_.global_scale != nullptr) {
      const bool divides = recipe_.global_scale_divides;
      apply_scaling(
          {.scale = {nullptr, divides ? 1 : global_scale_}, .divisor = divides ? global_scale_ : 1},
          0, scales_.values);
    }
  }

  const Recipe& recipe_;
  Dtype dtype_;
  OperandReader codes_;
  Factors scales_, zeros_, biases_;
  float global_scale_ = 1;
  std::vector<uint64_t> factor_rows_;  // For each row of the tile.
  std::vector<uint64_t> rows_read_;    // The same, in order and without repeats.
};

// Its codes and its values both stay in the second-level cache.
constexpr uint64_t largest_tile = 128 * KiB;

class RealValues final : public ComputedElements {
 public:
  // The values are computed as F32, and rounded once to any other `dtype`.
  explicit RealValues(const Recipe& recipe, Dtype dtype = Dtype::f32)
      : ComputedElements(dtype), recipe_(recipe) {
    for (const Entry* entry :
         {recipe.codes.tensor, recipe.codes.codebook, recipe.scales.tensor, recipe.zeros.tensor,
          recipe.biases.tensor, recipe.groups, recipe.global_scale, recipe.row_divisors}) {
      if (entry != nullptr) entry->for_each_source([&](const Source* source) { draw_on(source); });
    }
  }

  void gather(const Box& box, std::byte* out) const override {
    TileDecoder decoder(recipe_, dtype());
    const auto decode = [&](const Rectangle& tile, std::byte* to) { decoder.decode(tile, to); };
    TiledMatrix{recipe_.columns, width(), largest_tile, decode}.gather(box, out);
  }

  void prefetch(const Box& box) const override {
    const Rectangle tile = tile_around(box, recipe_.columns);
    if (tile.area() / 16 <= box.count()) OperandReader(recipe_.codes).prefetch(tile);
  }

  uint64_t fetch_length() const override {
    const Operand& codes = recipe_.codes;
    const ElementsPtr stored = codes.tensor->uncast_tensor().elements;
    const bool is_stream = codes.packing != Packing::none && codes.packing != Packing::down_columns;
    return std::max(cheap_gap_in_a_tile,
                    stored->fetch_length() * (is_stream ? 8 * stored->width() / codes.bits : 1));
  }

  ElementsPtr converted_to(Dtype dtype) const override {
    return this->dtype() == Dtype::f32 ? std::make_shared<RealValues>(recipe_, dtype) : nullptr;
  }

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override {
    gather(run_as_box(first, count), out);
  }

  Recipe recipe_;
};

}  // namespace

ElementsPtr real_values_of(const Recipe& recipe) {
  return std::make_shared<RealValues>(recipe);
}

}  // namespace stfs::quantised
