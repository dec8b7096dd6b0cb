#include "render/png.h"

#include <algorithm>
#include <cmath>

#include "runtime/parallel.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

constexpr uint64_t longest_side = 1024;

// One axis of the picture, and the elements that each of its pixels stands for.
struct Scale {
  uint64_t elements;

  uint32_t pixels() const { return std::clamp<uint64_t>(elements, 1, longest_side); }
  uint64_t start(uint64_t pixel) const {
    if (elements <= longest_side) return std::min(pixel, elements);
    return __uint128_t{pixel} * elements / longest_side;
  }
};

struct Grid {
  Scale across;
  Scale down;
};

Grid grid_for(const Layout& layout) {
  const uint64_t columns = layout.rank() == 0 ? 1 : layout.axes().back().size();
  if (columns == 0 || layout.count() == 0) return {{0}, {0}};
  return {{columns}, {layout.count() / columns}};
}

// A pixel is the mean of its elements, or NaN if any of them is not finite.
void shrink_band(const Content& doubles, const Grid& grid, uint32_t band,
                 std::span<double> pixels) {
  const uint64_t first_row = grid.down.start(band);
  const uint64_t rows = grid.down.start(band + 1) - first_row;
  const uint64_t row_size = grid.across.elements * sizeof(double);
  std::vector<uint64_t> widths(pixels.size());
  std::vector<double> weights(pixels.size());
  for (size_t x = 0; x < pixels.size(); ++x) {
    widths[x] = grid.across.start(x + 1) - grid.across.start(x);
    weights[x] = 1 / static_cast<double>(widths[x] * rows);
  }

  size_t x = 0;
  uint64_t left = widths[0];
  scan(doubles, first_row * row_size, rows * row_size, [&](Bytes piece) {
    for (size_t i = 0; i < piece.size(); i += sizeof(double)) {
      pixels[x] += load<double>(&piece[i]) * weights[x];
      if (--left > 0) continue;
      if (++x == pixels.size()) x = 0;
      left = widths[x];
    }
  });
}

// The magnitude that gets the darkest shade. It is a percentile, so that outliers do not set it.
double full_scale(const std::vector<double>& pixels) {
  std::vector<double> magnitudes;
  magnitudes.reserve(pixels.size());
  for (const double value : pixels) {
    if (std::isfinite(value) && value != 0) magnitudes.push_back(std::abs(value));
  }
  if (magnitudes.empty()) return 1;
  const auto chosen =
      magnitudes.begin() + static_cast<ptrdiff_t>((magnitudes.size() - 1) * 98 / 100);
  std::nth_element(magnitudes.begin(), chosen, magnitudes.end());
  return *chosen;
}

// One pixel in a million would go unseen, so in a shrunken picture each pixel that is not finite
// gets a small square.
void mark_nonfinite(Picture& picture, int x, int y, int radius) {
  const auto width = static_cast<int>(picture.width);
  const auto height = static_cast<int>(picture.height);
  for (int row = std::max(y - radius, 0); row < std::min(y + radius + 1, height); ++row) {
    for (int column = std::max(x - radius, 0); column < std::min(x + radius + 1, width); ++column) {
      picture.pixels[row * width + column] = nonfinite_place;
    }
  }
}

}  // namespace

uint64_t heat_map_size(const Tensor& tensor) {
  const Grid grid = grid_for(tensor.layout);
  return png_size(grid.across.pixels(), grid.down.pixels());
}

std::string heat_map_png(Tensor tensor) {
  const Grid grid = grid_for(tensor.layout);
  const uint32_t width = grid.across.pixels();
  const uint32_t height = grid.down.pixels();
  tensor.convert_to(Dtype::f64);
  const TensorContent doubles(std::move(tensor));
  std::vector<double> values(size_t{width} * height);
  parallel_for(doubles.size() == 0 ? 0 : height, [&](size_t band) {
    shrink_band(doubles, grid, band, std::span(values).subspan(band * width, width));
  });

  const double scale = full_scale(values);
  const bool is_shrunken = std::max(grid.across.elements, grid.down.elements) > longest_side;
  Picture picture{width, height, std::vector<uint8_t>(values.size())};
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) {
      mark_nonfinite(picture, static_cast<int>(i % width), static_cast<int>(i / width),
                     is_shrunken ? 2 : 0);
    } else if (picture.pixels[i] != nonfinite_place) {
      picture.pixels[i] = signed_place(values[i] / scale);
    }
  }
  return encode_png(picture, signed_palette());
}

}  // namespace stfs
