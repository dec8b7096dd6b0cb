#include "view/sum.h"

#include <fmt/core.h>

#include <atomic>
#include <bit>
#include <cmath>

#include "base/checked.h"
#include "base/scratch.h"
#include "io/touch_mapping.h"
#include "runtime/cache.h"
#include "runtime/cancellation.h"
#include "tensor/kernels/convert.h"
#include "tensor/kernels/fold.h"
#include "tensor/kernels/statistics.h"
#include "tensor/kernels/sum.h"
#include "view/computed_elements.h"
#include "view/tensor_content.h"
#include "view/tiles.h"

namespace stfs {
namespace {

// A product wants many rows for each pass over its right factor. A plain sum wants its buffers to
// stay in the second-level cache.
constexpr uint64_t tile_with_products = 256 * KiB;
constexpr uint64_t tile_of_addends = 32 * KiB;
// So many values of a factor are worked on at once. A right factor's are a panel of whole strips.
constexpr uint64_t factor_piece = 64 * KiB;
constexpr uint64_t rows_normed_together = 48;
constexpr uint64_t columns_normed_together = 512;

struct alignas(64) AlignedLine {
  std::byte bytes[64];
};

constexpr Cache<const std::vector<AlignedLine>> panels(24 * MiB, CacheBase::Expiry::when_idle);
constexpr Cache<const std::vector<double>> line_scales(32 * MiB);

// The positions of `stretch`, in pieces that do not cross a multiple of `unit`.
void for_each_piece(Stretch stretch, uint64_t unit, FunctionRef<void(Stretch)> visit) {
  for (uint64_t first = stretch.first; first < stretch.end();) {
    const uint64_t count = std::min(stretch.end() - first, unit - first % unit);
    visit({first, count});
    first += count;
  }
}

// Reads a rectangle of a tensor that is taken for a matrix with rows of this length.
void read_rectangle(Tensor tensor, uint64_t columns, const Rectangle& tile, Dtype dtype,
                    std::byte* out) {
  tensor.convert_to(dtype);
  const auto run_of = [](Stretch stretch, int64_t step) {
    return Run{static_cast<int64_t>(stretch.first) * step, stretch.count, step};
  };
  const size_t row_size = tile.columns.count * width_of(dtype);
  const MutableBytes all(out, tile.rows.count * row_size);
  if (const std::optional<uint64_t> start = tensor.layout.contiguous_start()) {
    tensor.layout = Layout(
        static_cast<int64_t>(*start),
        {Axis(run_of(tile.rows, static_cast<int64_t>(columns))), Axis(run_of(tile.columns, 1))});
    return TensorContent(std::move(tensor)).read(0, all);
  }
  if (tensor.layout.rank() == 2 && tensor.layout.axes()[1].size() == columns) {
    tensor.layout.select(0, std::array{run_of(tile.rows, 1)});
    tensor.layout.select(1, std::array{run_of(tile.columns, 1)});
    return TensorContent(std::move(tensor)).read(0, all);
  }
  const TensorContent content(std::move(tensor));
  for (uint64_t row = 0; row < tile.rows.count; ++row) {
    content.read(((tile.rows.first + row) * columns + tile.columns.first) * width_of(dtype),
                 all.subspan(row * row_size, row_size));
  }
}

template <class Real>
void scale_lines(std::byte* values, const Rectangle& part, uint64_t step, const double* scales,
                 bool by_columns) {
  for (uint64_t i = 0; i < part.rows.count; ++i) {
    std::byte* value = values + ((part.rows.first + i) * step + part.columns.first) * sizeof(Real);
    for (uint64_t j = 0; j < part.columns.count; ++j, value += sizeof(Real))
      store(value, load<Real>(value) * static_cast<Real>(scales[by_columns ? j : i]));
  }
}

// The work on one sum, which its elements of every dtype share.
class Summation {
 public:
  Summation(Sum sum, Dtype precision) : sum_(std::move(sum)), precision_(precision) {
    const Shape shape = sum_.start.layout.shape();
    const uint64_t count = sum_.start.layout.count();
    if (shape.size() > 1 && count > 0) {
      rows_in_matrix_ = shape[is_stack_ ? 1 : 0];
      rows_ = is_stack_ ? shape[0] * shape[1] : shape[0];
    }
    columns_ = std::max<uint64_t>(count / rows_, 1);
  }
  Summation(const Summation&) = delete;
  Summation& operator=(const Summation&) = delete;
  ~Summation() {
    if (!sum_.products.empty()) panels.forget(this);
    if (sum_.magnitudes) line_scales.forget(this);
  }

  const Sum& sum() const { return sum_; }
  Dtype precision() const { return precision_; }
  uint64_t columns() const { return columns_; }
  bool has_read_as_sound() const { return gave_nonzero_ && !gave_nonfinite_; }

  void compute(const Rectangle& tile, Dtype dtype, std::byte* out) const {
    Cancellation::check();
    if (is_one_step(dtype)) {
      add_product_to_start(tile, dtype, out);
    } else if (dtype == precision_) {
      add_up_and_scale(tile, out);
    } else {
      const Scratch values(tile.area() * width_of(precision_));
      add_up_and_scale(tile, values.data());
      convert(precision_, values.data(), dtype, out, tile.area());
    }
    if (dtype == Dtype::f64) return;
    const double peak = peak_of(dtype, out, tile.area());
    if (peak != 0) (std::isfinite(peak) ? gave_nonzero_ : gave_nonfinite_) = true;
  }

 private:
  // The usual merge, for which the kernel loads, sums and rounds with no pass before or after.
  bool is_one_step(Dtype dtype) const {
    return dtype == Dtype::bf16 && sum_.start.dtype() == dtype && precision_ == Dtype::f32 &&
           sum_.products.size() == 1 && sum_.addends.empty() && !sum_.replaced && !sum_.magnitudes;
  }

  void add_product_to_start(const Rectangle& tile, Dtype dtype, std::byte* out) const {
    const Tensor& start = sum_.start;
    const std::optional<uint64_t> offset = start.source_offset();
    if (const std::byte* mapping = offset ? start.source().mapping() : nullptr) {
      const uint64_t corner = tile.rows.first * columns_ + tile.columns.first;
      return multiply(0, tile, dtype, {mapping + *offset + corner * width_of(dtype), columns_},
                      out);
    }
    read_rectangle(start, columns_, tile, dtype, out);
    multiply(0, tile, dtype, {out, tile.columns.count}, out);
  }

  void add_up(const Rectangle& tile, std::byte* out) const {
    read_rectangle(sum_.start, columns_, tile, precision_, out);
    if (sum_.replaced) replace_rows(*sum_.replaced, tile, out);
    if (!sum_.addends.empty()) add_addends(tile, out);
    for (size_t i = 0; i < sum_.products.size(); ++i)
      multiply(i, tile, precision_, {out, tile.columns.count}, out);
  }

  void replace_rows(const ReplacedRows& replaced, const Rectangle& tile, std::byte* out) const {
    const size_t row_size = tile.columns.count * width_of(precision_);
    for (auto row = replaced.sources.lower_bound(tile.rows.first);
         row != replaced.sources.end() && row->first < tile.rows.end(); ++row) {
      read_rectangle(replaced.rows, columns_, {Stretch{row->second, 1}, tile.columns}, precision_,
                     out + (row->first - tile.rows.first) * row_size);
    }
  }

  // A mean's terms are first divided by a power of two, so that their sum cannot overflow.
  void add_addends(const Rectangle& tile, std::byte* out) const {
    const size_t count = sum_.addends.size();
    const double shrink = sum_.is_mean ? 1 / static_cast<double>(std::bit_ceil(count + 1)) : 1;
    const double divisor = sum_.is_mean ? static_cast<double>(count + 1) * shrink : 1;
    const Scratch term(tile.area() * width_of(precision_));
    for (size_t i = 0; i < count; ++i) {
      const Addend& addend = sum_.addends[i];
      read_rectangle(addend.tensor, columns_, tile, precision_, term.data());
      add_weighted(precision_,
                   {i == 0 ? shrink : 1, addend.factor * shrink, i + 1 == count ? divisor : 1},
                   term.data(), out, tile.area());
    }
  }

  Tensor factor_of(Tensor factor, uint64_t matrix) const {
    if (is_stack_) factor.layout.pick(0, matrix);
    return factor;
  }

  uint64_t rank_of(const Product& product) const {
    return product.right.layout.axes()[is_stack_ ? 1 : 0].size();
  }

  // The kernel's form of these columns of a right factor.
  std::shared_ptr<const std::vector<AlignedLine>> panel_of(size_t number, uint64_t matrix,
                                                           Stretch columns, Dtype dtype) const {
    const Product& product = sum_.products[number];
    const uint64_t rank = rank_of(product);
    const uint64_t size = rank * round_up(columns.count, strip_width) * width_of(precision_);
    const CacheKey key{this, matrix * columns_ + columns.first,
                       fmt::format("{} {}", number, code_of(dtype))};
    return panels.get(key, size, [&] {
      const Scratch rows(size);
      read_rectangle(factor_of(product.right, matrix), columns_, {Stretch{0, rank}, columns},
                     precision_, rows.data());
      auto panel = std::make_shared<std::vector<AlignedLine>>(size / sizeof(AlignedLine));
      cut_into_strips(dtype, rows.data(), rank, columns.count, panel->front().bytes);
      return panel;
    });
  }

  struct Start {
    const std::byte* corner;  // It may lie in the mapping of `sum_.start`.
    uint64_t step;
  };

  void multiply(size_t number, const Rectangle& tile, Dtype dtype, Start in, std::byte* out) const {
    const Product& product = sum_.products[number];
    const uint64_t rank = rank_of(product);
    const uint64_t panel_width = round_up(divide_up(factor_piece, rank), strip_width);
    const auto multiply_rows = [&](uint64_t matrix, Stretch rows) {
      const Scratch left(rows.count * rank * width_of(precision_));
      read_rectangle(factor_of(product.left, matrix), rank, {rows, Stretch{0, rank}}, precision_,
                     left.data());
      for_each_piece(tile.columns, panel_width, [&](Stretch columns) {
        const uint64_t edge = columns.first / panel_width * panel_width;
        const auto panel =
            panel_of(number, matrix, {edge, std::min(panel_width, columns_ - edge)}, dtype);
        const auto place = [&](uint64_t step) {
          const uint64_t row = matrix * rows_in_matrix_ + rows.first - tile.rows.first;
          return (row * step + columns.first - tile.columns.first) * width_of(dtype);
        };
        touch_mapping(sum_.start.source(), [&] {
          add_product({dtype, rows.count, columns.count, rank, product.scale, left.data(),
                       panel->front().bytes, columns.first - edge, in.corner + place(in.step),
                       in.step, out + place(tile.columns.count), tile.columns.count});
        });
      });
    };
    for_each_piece(tile.rows, rows_in_matrix_, [&](Stretch rows) {
      for_each_piece({rows.first % rows_in_matrix_, rows.count}, panel_width,
                     [&](Stretch piece) { multiply_rows(rows.first / rows_in_matrix_, piece); });
    });
  }

  // Each line's magnitude over its norm. A line of zeros stays one.
  std::vector<double> compute_scales(Stretch lines) const {
    const bool by_columns = sum_.magnitudes->are_of_columns;
    const Rectangle whole =
        by_columns ? Rectangle{Stretch{0, rows_}, lines} : Rectangle{lines, Stretch{0, columns_}};
    std::vector<double> squares(lines.count);
    const uint64_t length = std::min(whole.columns.count, tile_with_products);
    for_each_piece(whole.rows, tile_with_products / length, [&](Stretch rows) {
      for_each_piece({0, whole.columns.count}, length, [&](Stretch columns) {
        Cancellation::check();
        const Rectangle tile{rows, Stretch{whole.columns.first + columns.first, columns.count}};
        const Scratch values(tile.area() * width_of(precision_));
        const Scratch doubles(tile.area() * sizeof(double));
        add_up(tile, values.data());
        convert(precision_, values.data(), Dtype::f64, doubles.data(), tile.area());
        if (by_columns) {
          fold_columns(Fold::sum_of_squares, doubles.as<double>().data(),
                       {1, rows.count, columns.count}, squares.data());
        } else {
          fold_rows(Fold::sum_of_squares, doubles.as<double>().data(), rows.count, columns.count,
                    &squares[rows.first - lines.first]);
        }
      });
    });
    std::vector<double> scales(lines.count);
    read_rectangle(sum_.magnitudes->norms, by_columns ? columns_ : rows_, {Stretch{0, 1}, lines},
                   Dtype::f64, reinterpret_cast<std::byte*>(scales.data()));
    for (size_t i = 0; i < scales.size(); ++i)
      scales[i] = squares[i] == 0 ? 0 : scales[i] / std::sqrt(squares[i]);
    return scales;
  }

  void add_up_and_scale(const Rectangle& tile, std::byte* out) const {
    add_up(tile, out);
    if (!sum_.magnitudes) return;
    const bool by_columns = sum_.magnitudes->are_of_columns;
    const uint64_t unit = by_columns ? columns_normed_together : rows_normed_together;
    const Stretch wanted = by_columns ? tile.columns : tile.rows;
    for_each_piece(wanted, unit, [&](Stretch lines) {
      const uint64_t first = lines.first / unit * unit;
      const uint64_t count = std::min(unit, (by_columns ? columns_ : rows_) - first);
      const auto scales = line_scales.get({this, first}, count * sizeof(double), [&] {
        return std::make_shared<std::vector<double>>(compute_scales({first, count}));
      });
      Rectangle part{Stretch{0, tile.rows.count}, Stretch{0, tile.columns.count}};
      (by_columns ? part.columns : part.rows) = {lines.first - wanted.first, lines.count};
      (precision_ == Dtype::f32 ? scale_lines<float>
                                : scale_lines<double>)(out, part, tile.columns.count,
                                                       &(*scales)[lines.first - first], by_columns);
    });
  }

  Sum sum_;
  Dtype precision_;
  bool is_stack_ = !sum_.products.empty() && sum_.products[0].is_stack;
  uint64_t rows_ = 1;  // Of all the matrices of a stack.
  uint64_t rows_in_matrix_ = 1;
  uint64_t columns_;
  mutable std::atomic<bool> gave_nonzero_ = false;
  mutable std::atomic<bool> gave_nonfinite_ = false;
};

void for_each_input(const Sum& sum, FunctionRef<void(const Tensor&)> visit) {
  visit(sum.start);
  if (sum.replaced) visit(sum.replaced->rows);
  for (const Addend& addend : sum.addends) visit(addend.tensor);
  for (const Product& product : sum.products) {
    visit(product.left);
    visit(product.right);
  }
  if (sum.magnitudes) visit(sum.magnitudes->norms);
}

class SummedElements final : public ComputedElements {
 public:
  SummedElements(std::shared_ptr<const Summation> summation, Dtype dtype)
      : ComputedElements(dtype), summation_(std::move(summation)) {
    for_each_input(summation_->sum(), [&](const Tensor& input) { draw_on(input); });
  }

  const Summation& summation() const { return *summation_; }

  void gather(const Box& box, std::byte* out) const override {
    const auto compute_tile = [&](const Rectangle& tile, std::byte* to) {
      summation_->compute(tile, dtype(), to);
    };
    const uint64_t largest =
        summation_->sum().products.empty() ? tile_of_addends : tile_with_products;
    TiledMatrix{summation_->columns(), width(), largest, compute_tile}.gather(box, out);
  }

  void verify_what_was_read() const override {
    for_each_input(summation_->sum(),
                   [](const Tensor& input) { input.elements->verify_what_was_read(); });
  }

  void prefetch(const Box& box) const override {
    const auto pass_on = [&](const Tensor& term) {
      const std::optional<uint64_t> start = term.layout.contiguous_start();
      if (!start || is_packed(term.elements->dtype())) return;
      Box moved = box;
      moved.source += static_cast<int64_t>(*start);
      term.elements->prefetch(moved);
    };
    pass_on(summation_->sum().start);
    for (const Addend& addend : summation_->sum().addends) pass_on(addend.tensor);
  }

  uint64_t fetch_length() const override {
    return std::max(cheap_gap_in_a_tile, summation_->sum().start.elements->fetch_length());
  }

  ElementsPtr converted_to(Dtype target) const override {
    if (dtype() != summation_->precision()) return nullptr;
    return std::make_shared<SummedElements>(summation_, target);
  }

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override {
    gather(run_as_box(first, count), out);
  }

  std::shared_ptr<const Summation> summation_;
};

const Summation* summation_behind(const Tensor& tensor) {
  const auto* elements = dynamic_cast<const SummedElements*>(tensor.elements.get());
  return elements != nullptr ? &elements->summation() : nullptr;
}

}  // namespace

Tensor tensor_of_sum(Sum sum, Dtype precision) {
  Layout layout = Layout::row_major(sum.start.layout.shape());
  auto summation = std::make_shared<const Summation>(std::move(sum), precision);
  return {std::make_shared<SummedElements>(std::move(summation), precision), std::move(layout)};
}

const Sum* sum_behind(const Tensor& tensor) {
  const Summation* summation = summation_behind(tensor);
  return summation != nullptr ? &summation->sum() : nullptr;
}

bool has_read_as_sound(const Tensor& tensor) {
  const Summation* summation = summation_behind(tensor);
  return summation != nullptr && tensor.conversions.size() <= 1 && summation->has_read_as_sound();
}

}  // namespace stfs
