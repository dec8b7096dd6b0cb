#include "view/computed_elements.h"
#include "view/steps.h"

#include <cmath>

#include "base/checked.h"
#include "base/scratch.h"
#include "runtime/cancellation.h"
#include "runtime/parallel.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

// As many doubles as stay in the cache between being converted and being folded.
constexpr uint64_t doubles_per_read = 32 * KiB;
constexpr uint64_t values_for_a_thread = 1 * MiB;

// A total depends on its run alone, and never on which others were asked for with it: the order of
// the additions is chosen once, and threads share out whole runs.
class ReducedElements final : public ComputedElements {
 public:
  // `input` gives doubles. Each of its values stands for `repeats` equal ones.
  ReducedElements(const Tensor& input, Fold fold, uint64_t repeats)
      : ComputedElements(Dtype::f32),
        input_(input),
        run_(input.layout.axes().back()),
        fold_(fold),
        repeats_(static_cast<double>(repeats)),
        is_by_columns_(std::ranges::any_of(input.layout.axes(), [&](const Axis& axis) {
          return axis.pace() > 0 && axis.pace() < run_.pace();
        })) {
    draw_on(input);
  }

  uint64_t fetch_length() const override { return 1; }
  const Tensor* origin() const override { return &input_; }
  bool is_reduction() const override { return true; }

  void gather(const Box& box, std::byte* out) const override {
    const uint64_t values = checked_multiply(box.count(), run_.size()).value_or(max_size);
    const size_t threads = std::clamp<uint64_t>(values / values_for_a_thread, 1, useful_cores());
    parallel_for(threads, [&](size_t thread) {
      const Box share = share_of(box, thread, threads);
      if (share.count() == 0) return;
      split_box(
          share, [](const Box& piece) { return piece.count() <= doubles_per_read; },
          [&](const Box& piece) { reduce(piece, out); });
    });
  }

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override {
    for_each_box(Layout::row_major(Shape{first + count}), first, count,
                 [&](const Box& run) { reduce(run, out); });
  }

  void reduce(Box box, std::byte* out) const {
    const std::span sides = std::span(box.sides).first(box.rank);
    const auto pace = [](const Side& side) -> uint64_t { return std::abs(side.source_step); };
    std::ranges::sort(sides, std::greater(), pace);

    // The run goes where it stands in storage: before the sides that are denser than it.
    std::vector<Axis> axes;
    FoldShape shape{1, run_.size(), 1};
    size_t outer_sides = 0;
    for (const Side& side : sides) {
      const bool is_inner = is_by_columns_ && pace(side) < run_.pace();
      (is_inner ? shape.inner : shape.outer) *= side.count;
      outer_sides += is_inner ? 0 : 1;
      axes.emplace_back(Run{0, side.count, side.source_step});
    }
    axes.insert(axes.begin() + static_cast<ptrdiff_t>(outer_sides), run_);

    std::vector<double> totals(box.count());
    if (shape.folded > 0)
      fold_all({input_.elements, Layout(box.source, std::move(axes)), input_.conversions}, shape,
               totals.data());
    const double* next = totals.data();
    scatter(sides, next, out + box.target * sizeof(float));
  }

  void fold_all(Tensor input, const FoldShape& whole, double* totals) const {
    const TensorContent doubles(std::move(input));
    const Scratch buffer(doubles_per_read * sizeof(double));
    const double* values = buffer.as<double>().data();
    const uint64_t folded = std::min(whole.folded, doubles_per_read / whole.inner);
    const uint64_t outer = folded < whole.folded ? 1 : doubles_per_read / (folded * whole.inner);
    uint64_t offset = 0;
    for (uint64_t i = 0; i < whole.outer; i += outer) {
      for (uint64_t j = 0; j < whole.folded; j += folded) {
        Cancellation::check();
        const FoldShape part{std::min(outer, whole.outer - i), std::min(folded, whole.folded - j),
                             whole.inner};
        const size_t size = part.outer * part.folded * part.inner * sizeof(double);
        doubles.read(offset, buffer.bytes().first(size));
        offset += size;
        if (is_by_columns_) {
          fold_columns(fold_, values, part, totals + i * whole.inner);
        } else {
          fold_rows(fold_, values, part.outer, part.folded, totals + i);
        }
      }
    }
  }

  void scatter(std::span<const Side> sides, const double*& total, std::byte* out) const {
    if (sides.empty()) {
      const auto value =
          static_cast<float>(fold_ == Fold::sum_of_squares ? std::sqrt(*total * repeats_) : *total);
      std::memcpy(out, &value, sizeof value);
      ++total;
      return;
    }
    for (uint64_t i = 0; i < sides[0].count; ++i)
      scatter(sides.subspan(1), total, out + i * sides[0].target_step * sizeof(float));
  }

  Tensor input_;
  Axis run_;
  Fold fold_;
  double repeats_;
  bool is_by_columns_;  // Neighbours in storage belong to different runs.
};

}  // namespace

Tensor reduce_last_axis(Tensor tensor, Fold fold) {
  Layout& layout = tensor.layout;
  if (layout.rank() == 0) fail(EINVAL, "a scalar has no axis to reduce");
  if (kind_of(tensor.dtype()) == DtypeKind::complex)
    fail(EINVAL, "{} is complex, and only real numbers can be reduced", code_of(tensor.dtype()));
  tensor.convert_to(Dtype::f64);

  const size_t last = layout.rank() - 1;
  const uint64_t repeats = is_broadcast(layout.axes()[last]) ? collapse_axis(layout, last) : 1;
  const std::span<const Axis> kept = layout.axes().first(last);
  Tensor reduced{std::make_shared<ReducedElements>(tensor, fold, repeats),
                 Layout(layout.offset(), {kept.begin(), kept.end()})};
  if (!element_count(reduced.layout.shape())) fail(EFBIG, "the number of elements overflows");
  return reduced;
}

}  // namespace stfs
