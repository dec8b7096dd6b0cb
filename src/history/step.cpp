#include "history/step.h"

#include "measure/compared_tensors.h"
#include "measure/numbers.h"
#include "measure/passes.h"
#include "measure/survey.h"
#include "tensor/kernels/difference.h"

namespace stfs::history {
namespace {

struct Sums {
  uint64_t count = 0;
  uint64_t nonfinite = 0;
  uint64_t first_nonfinite = 0;
  long double squares = 0;
  Difference difference;

  static Sums of(const Statistics& all) {
    const long double norm = all.finite() > 0 ? all.norm() : 0;
    return {all.count, all.nan + all.inf, all.first_nonfinite.value_or(0), norm * norm};
  }

  void append(const Sums& next) {
    if (nonfinite == 0) first_nonfinite = count + next.first_nonfinite;
    count += next.count;
    nonfinite += next.nonfinite;
    squares += next.squares;
    difference.append(next.difference);
  }
};

bool has_values(const Entry& entry) {
  return entry.why_no_values().empty();
}

// Tensors whose values are unknown can still be compared by their bytes.
bool can_compare(const Succession& tensor) {
  const auto is_complex = [](const Entry& e) { return kind_of(e.dtype()) == DtypeKind::complex; };
  const auto& [now, before, was_finite] = tensor;
  if (before == nullptr || !std::ranges::equal(now->shape(), before->shape())) return false;
  if (!has_values(*now) || !has_values(*before))
    return now->dtype() == before->dtype() && has_values(*now) == has_values(*before);
  return is_complex(*now) == is_complex(*before);
}

// How one tensor is read. Where it repeats its stored elements, `statistics_of` does the measuring.
class Pass {
 public:
  explicit Pass(const Succession& tensor) : tensor_(tensor), now_(tensor.now->tensor()) {
    if (can_compare(tensor)) pair_.emplace(tensor.before->tensor(), now_);
  }

  uint64_t size() const {
    if (pair_) return pair_->numbers_to_read();
    return repeats_elements(now_) ? 0 : Numbers(now_).count();
  }

  Sums measure(const SurveyPart& part, const Progress& progress) const {
    if (pair_) return compare(part, progress);
    const Numbers numbers(now_);
    Sums sums = Sums::of(numbers.measure(part.first, part.count));
    progress.advance(numbers.bytes_under(part.count));
    return sums;
  }

  Reading finish(const Sums& found) const {
    const Difference& difference = found.difference;
    Reading reading{.was_compared = pair_.has_value(), .has_changed = difference.differing > 0};
    if (!has_values(*tensor_.now)) return reading;
    const Sums whole = repeats_elements(now_) ? Sums::of(statistics_of(now_)) : found;
    Sample& sample = reading.sample;
    sample.nonfinite = whole.nonfinite;
    if (whole.nonfinite > 0)
      reading.first_nonfinite = position_of_number(whole.first_nonfinite, now_);
    if (whole.nonfinite > 0 && whole.nonfinite == whole.count) return reading;
    sample.l2 = static_cast<double>(std::sqrt(whole.squares));
    const bool has_no_finite_pair =
        difference.nonfinite > 0 && difference.a_dot_a + difference.b_dot_b == 0;
    if (!pair_ || has_no_finite_pair) return reading;
    sample.distance = static_cast<double>(std::sqrt(difference.squared_gaps * pair_->repeats));
    sample.before = found.count == 0
                        ? sample.l2
                        : static_cast<double>(std::sqrt(difference.a_dot_a * pair_->repeats));
    return reading;
  }

 private:
  Sums compare(const SurveyPart& part, const Progress& progress) const {
    const Numbers a(pair_->a);
    const Numbers b(pair_->b);
    Sums total;
    const auto add_chunk = [&](uint64_t, uint64_t count, Bytes before, Bytes values) {
      const Difference difference = difference_of(a.dtype(), before, b.dtype(), values,
                                                  [](uint64_t, std::span<const double>) {});
      // While every value is finite, the difference has the norm too.
      Sums sums = tensor_.was_finite && difference.nonfinite == 0
                      ? Sums{.count = count, .squares = difference.b_dot_b}
                      : Sums::of(stfs::measure(b.dtype(), values.data(), count));
      sums.difference = difference;
      total.append(sums);
      progress.advance(b.bytes_under(count));
    };
    read_side_by_side(a, b, part.first, part.count, add_chunk);
    return total;
  }

  const Succession& tensor_;
  Tensor now_;
  std::optional<ComparedTensors> pair_;
};

}  // namespace

std::vector<Reading> read_step(std::span<const Succession> tensors, const Progress& progress) {
  std::vector<Reading> readings(tensors.size());
  survey<Sums>(
      tensors.size(), [&](size_t i) { return Pass(tensors[i]).size(); },
      [&](const SurveyPart& part) { return Pass(tensors[part.item]).measure(part, progress); },
      [&](size_t i, const Sums& found) { readings[i] = Pass(tensors[i]).finish(found); });
  return readings;
}

}  // namespace stfs::history
