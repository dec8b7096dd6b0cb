#include "render/figure/overview.h"

#include <cmath>
#include <numeric>
#include <random>

#include "base/scratch.h"
#include "runtime/parallel.h"
#include "tensor/kernels/fold.h"
#include "view/tensor_content.h"

namespace stfs::figure {
namespace {

constexpr uint64_t most_rows = 480;
constexpr uint64_t most_columns = 640;
constexpr uint64_t sample_size = 64 * KiB;
constexpr uint64_t values_per_read = 32 * KiB;

bool is_line(const Layout& layout) {
  return std::ranges::count_if(layout.axes(), [](const Axis& axis) { return axis.size() > 1; }) <=
         1;
}

// The rows that make one row of cells, in the order of the pass.
class Strip {
 public:
  Strip(const Cells& cells, uint64_t number, uint64_t sample_gap)
      : peaks(cells.columns.cells), cells_(cells), number_(number), gap_(sample_gap) {}

  void read(const Content& doubles) {
    const uint64_t width = cells_.columns.elements;
    const uint64_t first_row = number_ * cells_.rows.per_cell;
    const uint64_t end = std::min(first_row + cells_.rows.per_cell, cells_.rows.elements) * width;
    const bool reads_whole_rows = width <= values_per_read;
    std::vector<double> column_peaks(reads_whole_rows ? width : 0);
    const Scratch buffer(values_per_read * sizeof(double));
    for (uint64_t at = first_row * width; at < end;) {
      Cancellation::check();
      const uint64_t count = reads_whole_rows ? std::min(values_per_read / width * width, end - at)
                                              : std::min(values_per_read, width - at % width);
      doubles.read(at * sizeof(double), buffer.bytes().first(count * sizeof(double)));
      const std::span<const double> values = buffer.as<double>().first(count);
      take_sample(values);
      statistics.append(measure(Dtype::f64, buffer.data(), count));
      if (cells_.is_line) {
        // For a line, the statistics say all that is drawn.
      } else if (cells_.are_elements()) {
        std::ranges::copy(values, peaks.begin());
      } else if (reads_whole_rows) {
        fold_columns(Fold::largest_magnitude, values.data(), {1, count / width, width},
                     column_peaks.data());
      } else {
        raise_peaks(at % width, values);
      }
      at += count;
    }
    if (!cells_.are_elements()) raise_peaks(0, column_peaks);
  }

  Statistics statistics;
  std::vector<double> peaks;
  std::vector<double> sample;

 private:
  void raise_peaks(uint64_t column, std::span<const double> values) {
    const uint64_t per_cell = cells_.columns.per_cell;
    while (!values.empty()) {
      const uint64_t taken = std::min(values.size(), per_cell - column % per_cell);
      fold_rows(Fold::largest_magnitude, values.data(), 1, taken, &peaks[column / per_cell]);
      column += taken;
      values = values.subspan(taken);
    }
  }

  // Takes one of every `gap_` values, at random, since even steps could keep to a few columns.
  void take_sample(std::span<const double> values) {
    while (next_ < statistics.count + values.size()) {
      if (const double value = values[next_ - statistics.count]; std::isfinite(value))
        sample.push_back(value);
      next_ = (next_ / gap_ + 1) * gap_ + random_() % gap_;
    }
  }

  const Cells& cells_;
  uint64_t number_;
  uint64_t gap_;
  std::minstd_rand random_{static_cast<uint32_t>(number_ * 2654435761U + 1)};
  uint64_t next_ = random_() % gap_;
};

// If the first axis is the densest in storage, as in `w.T`, the pass goes column by column.
bool is_stored_by_columns(const Layout& layout) {
  if (is_line(layout) || layout.axes()[0].pace() == 0) return false;
  return std::ranges::all_of(layout.axes().subspan(1), [&](const Axis& axis) {
    return axis.size() == 1 || axis.pace() > layout.axes()[0].pace();
  });
}

}  // namespace

Cells::Cells(const Layout& layout)
    : rows(layout.count(), most_columns), columns(1, 1), is_line(figure::is_line(layout)) {
  if (layout.count() == 0) is_line = true;
  if (is_line) return;
  rows = {layout.axes()[0].size(), most_rows};
  columns = {layout.count() / rows.elements, most_columns};
}

Overview overview_of(Tensor tensor) {
  Overview overview;
  if (tensor.layout.count() == 0) return overview;
  tensor.convert_to(Dtype::f64);
  const bool is_turned = is_stored_by_columns(tensor.layout);
  Cells cells(tensor.layout);
  AxisOrder order(tensor.layout.rank());
  std::iota(order.begin(), order.end(), 0);
  if (is_turned) {
    std::rotate(order.begin(), order.begin() + 1, order.end());
    std::swap(cells.rows, cells.columns);
  }
  Tensor passed = tensor;
  passed.layout.permute(order);
  const TensorContent doubles(std::move(passed));

  std::vector<Strip> strips;
  strips.reserve(cells.rows.cells);
  for (uint64_t i = 0; i < cells.rows.cells; ++i)
    strips.emplace_back(cells, i, divide_up(tensor.layout.count(), sample_size));
  parallel_for(strips.size(), [&](size_t i) { strips[i].read(doubles); });

  overview.cells.resize(cells.rows.cells * cells.columns.cells);
  for (size_t i = 0; i < strips.size(); ++i) {
    const Strip& strip = strips[i];
    overview.statistics.append(strip.statistics);
    overview.sample.insert(overview.sample.end(), strip.sample.begin(), strip.sample.end());
    if (cells.is_line) overview.stretches.push_back(strip.statistics);
    for (size_t j = 0; j < strip.peaks.size(); ++j)
      overview.cells[is_turned ? j * strips.size() + i : i * strip.peaks.size() + j] =
          strip.peaks[j];
  }
  if (overview.statistics.finite() > 0)
    overview.extremes = locate_extremes(overview.statistics, tensor, order);
  if (const std::optional<uint64_t> index = overview.statistics.first_nonfinite)
    overview.a_nonfinite_at = position_in_pass(*index, tensor, order);
  return overview;
}

}  // namespace stfs::figure
