#include <gmock/gmock.h>

#include "catalog/load.h"
#include "support/failure.h"
#include "support/temporary_folder.h"

namespace stfs {
namespace {

class Header : public testing::Test {
 protected:
  Catalog load(std::string_view header, size_t data_size, bool partial = false) {
    std::string bytes;
    append_bytes<uint64_t>(bytes, header.size());
    bytes.append(header).append(data_size, 'x');
    return load_catalog(folder_.write("m.safetensors", bytes), {.partial = partial});
  }

  void expect_refusal(std::string_view header, size_t data_size, std::string_view cause) {
    EXPECT_TRUE(test::fails_with(EINVAL, {"m.safetensors", cause}, [&] {
      load(header, data_size);
    })) << header;
  }

  static std::string entry(std::string_view name, std::string_view shape, std::string_view range,
                           std::string_view dtype = "U8") {
    return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape,
                       range);
  }

  static std::string object(const std::string& first, const std::string& second = "") {
    return "{" + first + (second.empty() ? "" : ",") + second + "}";
  }

 private:
  test::TemporaryFolder folder_;
};

TEST_F(Header, MayBeSpelledInAnyValidWay) {
  const Catalog catalog = load(
      " \n{\"b\\u00e9\": {\"x\": [{}, null], \"data_offsets\": [1, 3], \"shape\": [2], "
      "\"dtype\": \"U8\"}, \"__metadata__\": null, " +
          entry("", "[]", "[0,1]") + "}\r\n",
      3);
  ASSERT_EQ(catalog.size(), 2);
  EXPECT_EQ(catalog[0].name(), "bé");
  EXPECT_EQ(catalog[0].tensor().source_offset(), catalog[1].tensor().source_offset().value() + 1);
  EXPECT_THAT(catalog.findings, testing::IsEmpty());
}

TEST_F(Header, DamageIsRefusedWithItsCause) {
  const std::string a = entry("a", "[2]", "[0,2]");
  expect_refusal(object(a), 1, "cut short");
  expect_refusal(object(a, entry("b", "[2]", "[3,5]")), 5, "gap");
  expect_refusal(object(a, entry("b", "[2]", "[1,3]")), 3, "overlaps 'a'");
  expect_refusal(object(a, entry("a", "[2]", "[2,4]")), 4, "more than once");
  expect_refusal(object(entry("a", "[3]", "[0,2]")), 2, "needs 3 bytes");
  expect_refusal(object(entry("a", "[4294967296,4294967296]", "[0,0]")), 0, "overflows");
  expect_refusal(object(entry("a", "[3]", "[0,2]", "F4")), 2, "whole bytes");
  expect_refusal(object(entry("a", "[2]", "[0,2]", "u8")), 2, "unknown dtype 'u8'");
  expect_refusal(object(entry("a", "[-2]", "[0,2]")), 2, "not -2");
  expect_refusal(object(entry("a", "[2.0]", "[0,2]")), 2, "not 2.0");
  expect_refusal(object(entry("a", "[2]", "[2,0]")), 2, "data_offsets");
  expect_refusal(object(a, R"("__metadata__":{"epoch":3})"), 2, "'epoch' should be a string");
  expect_refusal(object(a) + "}", 2, "not valid JSON");
  expect_refusal(object(a, R"("b":{"x":[tru]})"), 2, "not valid JSON");
  expect_refusal(object(entry("\xFF", "[2]", "[0,2]")), 2, "not valid JSON");
}

TEST_F(Header, ASyntaxErrorGivesItsPlace) {
  expect_refusal("{\n  \"é\": [1,]}", 0, "line 2, column 11");
}

TEST_F(Header, PartialKeepsWhatIsIntact) {
  const Catalog catalog =
      load(object(entry("a", "[2]", "[0,2]"), entry("b", "[2]", "[2,4]")), 3, true);
  ASSERT_EQ(catalog.size(), 1);
  EXPECT_EQ(catalog[0].name(), "a");
  EXPECT_TRUE(has_finding(catalog.findings, Severity::damage));
  EXPECT_THAT(catalog.findings,
              testing::ElementsAre(testing::Field(&Finding::text, testing::HasSubstr("'b'"))));
}

}  // namespace
}  // namespace stfs
