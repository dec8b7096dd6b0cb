#include "format/fortran/record.h"

#include <gtest/gtest.h>

#include "content/joined.h"
#include "support/stored_array.h"

namespace stfs {
namespace {

std::string mark(int32_t length) {
  return test::bytes_from({length});
}

std::string record(std::string data, bool big_endian = false) {
  return test::read_whole(*make_fortran_record(make_literal(std::move(data)), big_endian, 4));
}

TEST(FortranRecord, HasItsLengthAtBothEnds) {
  EXPECT_EQ(record(""), mark(0) + mark(0));
  EXPECT_EQ(record("abcd"), mark(4) + "abcd" + mark(4));
  EXPECT_EQ(record("abc", true), mark(3 << 24) + "abc" + mark(3 << 24));
}

// A negative head says that another subrecord follows; a negative tail, that one came before.
TEST(FortranRecord, SplitsIntoSubrecords) {
  const std::string expected =
      mark(-4) + "abcd" + mark(4) + mark(-4) + "efgh" + mark(-4) + mark(1) + "i" + mark(-1);
  const ContentPtr content = make_fortran_record(make_literal("abcdefghi"), false, 4);
  ASSERT_EQ(content->size(), expected.size());
  for (size_t start = 0; start < expected.size(); ++start) {
    for (size_t length = 1; start + length <= expected.size(); ++length) {
      ASSERT_EQ(test::read_range(*content, start, length), expected.substr(start, length));
    }
  }
}

}  // namespace
}  // namespace stfs
