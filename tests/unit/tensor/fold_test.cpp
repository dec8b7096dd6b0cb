#include "tensor/kernels/fold.h"

#include <cmath>

#include "support/random.h"
#include "support/scalar_twins.h"

namespace stfs {
namespace {

STFS_ON_EVERY_TARGET(Folding);

// Sums of small whole numbers are exact in any order.
TEST_P(Folding, AgreesWithPlainLoops) {
  test::Random random(1);
  for (int round = 0; round < 200; ++round) {
    const Fold fold = random.one_of({Fold::sum_of_squares, Fold::largest_magnitude});
    const FoldShape shape{1 + random.below(3), random.below(40),
                          round % 2 == 0 ? 1 : 1 + random.below(20)};
    std::vector<double> values(shape.outer * shape.folded * shape.inner);
    std::vector<double> expected(shape.outer * shape.inner, 2);
    std::vector<double> found = expected;
    for (size_t i = 0; i < values.size(); ++i) {
      const double value =
          random.below(100) == 0 ? -NAN : static_cast<double>(random.between(-99, 99));
      double& total = expected[i / (shape.folded * shape.inner) * shape.inner + i % shape.inner];
      total = fold == Fold::sum_of_squares || std::isnan(value) ? total + value * value
                                                                : std::max(total, std::abs(value));
      values[i] = value;
    }
    if (round % 4 == 0) {
      fold_rows(fold, values.data(), shape.outer, shape.folded, found.data());
    } else {
      fold_columns(fold, values.data(), shape, found.data());
    }
    for (size_t i = 0; i < found.size(); ++i)
      ASSERT_TRUE(std::isnan(expected[i]) ? std::isnan(found[i]) : found[i] == expected[i])
          << round;
  }
}

}  // namespace
}  // namespace stfs
