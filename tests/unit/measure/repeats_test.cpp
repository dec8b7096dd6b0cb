#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "measure/passes.h"
#include "support/stored_array.h"
#include "view/tensor_content.h"

namespace stfs::test {
namespace {

TEST(Repeats, StatisticsEqualThoseOfEveryShownElement) {
  std::mt19937 random(1);
  size_t shortcuts = 0;
  for (int round = 0; round < 300; ++round) {
    std::vector<float> values(200);
    for (float& value : values) {
      const unsigned kind = random() % 40;
      value = kind == 0 ? NAN : kind == 1 ? INFINITY : static_cast<float>(random() % 9);
    }
    const bool is_complex = round % 5 == 0;
    const StoredArray array(is_complex ? Dtype::c64 : Dtype::f32, {100},
                            text_of(std::as_bytes(std::span(values))));
    Shape shape, strides;
    for (int axis = 0; axis < 5; ++axis) {
      shape.push_back(1 + random() % 8);
      strides.push_back(random() % 3 + (round % 2));
    }
    Tensor tensor = array.view();
    tensor.layout = Layout::strided(shape, strides);
    if (shape[0] > 1) tensor = apply_steps(tensor, parse_view("[1:]").steps);
    shortcuts += round % 2 == 1 && repeats_elements(tensor) ? 1 : 0;

    const std::string shown = read_whole(TensorContent(tensor));
    const Statistics expected = measure(Dtype::f32, bytes_of(shown).data(), shown.size() / 4);
    const Statistics found = statistics_of(tensor);
    const auto exact = [&](const Statistics& s) {
      const uint64_t first_element = s.first_nonfinite.value_or(s.count) / (is_complex ? 2 : 1);
      return std::tuple(s.count, s.nan, s.inf, s.zeros, first_element, s.min, s.max);
    };
    ASSERT_EQ(exact(found), exact(expected)) << round;
    if (expected.finite() == 0) continue;
    ASSERT_NEAR(found.mean, expected.mean, 1e-9) << round;
    ASSERT_NEAR(found.standard_deviation(), expected.standard_deviation(), 1e-9) << round;
    if (is_complex) continue;
    const std::span all(reinterpret_cast<const float*>(shown.data()), expected.count);
    ASSERT_EQ(
        locate_extremes(found, tensor).max_at,
        position_of(std::ranges::find(all, expected.max) - all.begin(), tensor.layout.shape()));
    ASSERT_EQ(
        locate_extremes(found, tensor).min_at,
        position_of(std::ranges::find(all, expected.min) - all.begin(), tensor.layout.shape()));
  }
  EXPECT_GT(shortcuts, 10);
}

}  // namespace
}  // namespace stfs::test
