#include "view/tiles.h"

#include <algorithm>

#include "base/scratch.h"
#include "tensor/kernels/gather.h"

namespace stfs {
namespace {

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
  const auto from = [](uint64_t first, uint64_t last) { return Stretch{first, last - first + 1}; };
  return Rectangle{from(top, bottom), from(left, right)};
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
Rectangle tile_at_start(Stretch run, uint64_t columns, uint64_t largest) {
  const uint64_t count = std::min(run.count, largest);
  const uint64_t column = run.first % columns;
  if (column == 0 && count >= columns)
    return {{run.first / columns, count / columns}, {0, columns}};
  return {{run.first / columns, 1}, {column, std::min(count, columns - column)}};
}

}  // namespace

Rectangle tile_around(const Box& box, uint64_t columns) {
  if (const std::optional<Rectangle> tight = rectangle_around(box, columns)) return *tight;
  const uint64_t top = box.lowest() / columns;
  return {{top, (box.lowest() + box.extent() - 1) / columns - top + 1}, {0, columns}};
}

void TiledMatrix::gather(const Box& box, std::byte* out) const {
  const auto is_small = [&](const Box& piece) {
    return piece.is_one_run() ||
           tile_around(piece, columns).area() <=
               std::min(largest, piece.count() + piece.run_count() * cheap_gap_in_a_tile);
  };
  split_box(box, is_small, [&](const Box& piece) {
    if (piece.is_one_run()) return compute(piece.source, piece.count(), out + piece.target * width);
    const Rectangle tile = tile_around(piece, columns);
    const Scratch values(tile.area() * width);
    compute_tile(tile, values.data());
    stfs::gather(inside_tile(piece, tile, columns), width, values.data(), out);
  });
}

void TiledMatrix::compute(uint64_t first, uint64_t count, std::byte* out) const {
  for (uint64_t done = 0; done < count;) {
    const Rectangle tile = tile_at_start({first + done, count - done}, columns, largest);
    compute_tile(tile, out + done * width);
    done += tile.area();
  }
}

}  // namespace stfs
