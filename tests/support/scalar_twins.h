// Plain versions of the vector kernels, written from the formats' definitions.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <string>

#include "tensor/dtype.h"

namespace stfs::test {

// The exact value of an element, given as the low bits of `code`.
long double value_of(Dtype dtype, uint64_t code);

// The nearest element of a conversion target, ties to even. Any NaN gives one quiet NaN.
uint64_t nearest_code(Dtype target, long double value);

// Runs each test once for every instruction set that both the build and this machine have.
class OnEveryTarget : public testing::TestWithParam<int64_t> {
 public:
  static std::string name(const testing::TestParamInfo<int64_t>& info) {
    return hwy::TargetName(info.param);
  }

 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace stfs::test

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is being declared.
#define STFS_ON_EVERY_TARGET(Suite)                                                                \
  using Suite = stfs::test::OnEveryTarget;                                                         \
  INSTANTIATE_TEST_SUITE_P(Targets, Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
                           Suite::name)
// NOLINTEND(bugprone-macro-parentheses)
