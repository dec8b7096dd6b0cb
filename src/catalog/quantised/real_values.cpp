#include "catalog/quantised/real_values.h"

#include "catalog/quantised/tile_decoder.h"
#include "tensor/kernels/gather.h"

namespace stfs::quantised {
namespace {

// Its codes and its values both stay in the second-level cache.
constexpr uint64_t largest_tile = 128 * KiB;
// Decoding this many values costs about as much as starting on another row does.
constexpr uint64_t cheap_gap = 512;

// A step through the flat array, as rows and columns of the matrix.
std::lldiv_t in_matrix(int64_t step, uint64_t columns) {
  return std::lldiv(step, static_cast<int64_t>(columns));
}

// The smallest rectangle that holds a box. Nothing if the box runs over the end of a row.
std::optional<Rectangle> rectangle_around(const Box& box, uint64_t columns) {
  const auto [first_row, first_column] = in_matrix(box.source, columns);
  int64_t top = first_row, bottom = first_row, left = first_column, right = first_column;
  for (const Side& side : std::span(box.sides).first(box.rank)) {
    const auto [down, across] = in_matrix(side.source_step, columns);
    const auto steps = static_cast<int64_t>(side.count - 1);
    (down < 0 ? top : bottom) += down * steps;
    (across < 0 ? left : right) += across * steps;
  }
  if (left < 0 || right >= static_cast<int64_t>(columns)) return std::nullopt;
  const auto from = [](uint64_t first, uint64_t last) { return Interval{first, last - first + 1}; };
  return Rectangle{from(top, bottom), from(left, right)};
}

Rectangle tile_around(const Box& box, uint64_t columns) {
  if (const std::optional<Rectangle> tight = rectangle_around(box, columns)) return *tight;
  const uint64_t top = box.lowest() / columns;
  return {{top, (box.lowest() + box.extent() - 1) / columns - top + 1}, {0, columns}};
}

// The same elements, counted in the tile's own row-major order.
Box inside_tile(Box box, const Rectangle& tile, uint64_t columns) {
  const auto width = static_cast<int64_t>(tile.columns.count);
  const auto narrowed = [&](int64_t step) {
    const auto [down, across] = in_matrix(step, columns);
    return down * width + across;
  };
  box.source = narrowed(box.source) -
               narrowed(static_cast<int64_t>(tile.rows.first * columns + tile.columns.first));
  for (Side& side : std::span(box.sides).first(box.rank))
    side.source_step = narrowed(side.source_step);
  return box;
}

// The first tile of a run of the flat array: whole rows if there are any, or else a part of one.
Rectangle tile_at_start(Interval run, uint64_t columns) {
  const uint64_t count = std::min(run.count, largest_tile);
  const uint64_t column = run.first % columns;
  if (column == 0 && count >= columns)
    return {{run.first / columns, count / columns}, {0, columns}};
  return {{run.first / columns, 1}, {column, std::min(count, columns - column)}};
}

void decode_run(TileDecoder& decoder, uint64_t columns, uint64_t first, uint64_t count,
                size_t width, std::byte* out) {
  for (uint64_t done = 0; done < count;) {
    const Rectangle tile = tile_at_start({first + done, count - done}, columns);
    decoder.decode(tile, out + done * width);
    done += tile.area();
  }
}

}  // namespace

RealValues::RealValues(const Recipe& recipe, Dtype dtype)
    : ComputedElements(dtype), recipe_(recipe) {
  for (const Entry* entry :
       {recipe.codes.tensor, recipe.codes.codebook, recipe.scales.tensor, recipe.zeros.tensor,
        recipe.biases.tensor, recipe.groups, recipe.global_scale, recipe.row_divisors}) {
    if (entry != nullptr) entry->for_each_source([&](const Source* source) { draw_on(source); });
  }
}

void RealValues::gather(const Box& box, std::byte* out) const {
  const uint64_t columns = recipe_.columns;
  if (box.is_one_run()) return compute(box.source, box.count(), out + box.target * width());
  TileDecoder decoder(recipe_, dtype());
  const auto is_small = [&](const Box& piece) {
    const uint64_t area = tile_around(piece, columns).area();
    return piece.is_one_run() ||
           area <= std::min(largest_tile, piece.count() + piece.run_count() * cheap_gap);
  };
  split_box(box, is_small, [&](const Box& piece) {
    if (!piece.is_one_run()) {
      const Rectangle tile = tile_around(piece, columns);
      const Scratch values(tile.area() * width());
      decoder.decode(tile, values.data());
      return stfs::gather(inside_tile(piece, tile, columns), width(), values.data(), out);
    }
    decode_run(decoder, recipe_.columns, piece.source, piece.count(), width(),
               out + piece.target * width());
  });
}

void RealValues::compute(uint64_t first, uint64_t count, std::byte* out) const {
  TileDecoder decoder(recipe_, dtype());
  decode_run(decoder, recipe_.columns, first, count, width(), out);
}

void RealValues::prefetch(const Box& box) const {
  const Rectangle tile = tile_around(box, recipe_.columns);
  if (tile.area() / 16 <= box.count()) OperandReader(recipe_.codes).prefetch(tile);
}

uint64_t RealValues::fetch_length() const {
  const Operand& codes = recipe_.codes;
  const ElementsPtr stored = codes.tensor->uncast_tensor().elements;
  const bool is_stream = codes.packing != Packing::none && codes.packing != Packing::down_columns;
  return std::max(cheap_gap,
                  stored->fetch_length() * (is_stream ? 8 * stored->width() / codes.bits : 1));
}

ElementsPtr RealValues::converted_to(Dtype dtype) const {
  return this->dtype() == Dtype::f32 ? std::make_shared<RealValues>(recipe_, dtype) : nullptr;
}

}  // namespace stfs::quantised
