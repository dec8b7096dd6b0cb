#include "options/table.h"

#include "support/failure.h"

namespace stfs {
namespace {

TreeOptions parse(std::string_view list) {
  Options options;
  for (const Option& option : split_options(list))
    EXPECT_TRUE(apply_option(options, option, OptionScope::tree)) << option.name;
  return options.tree;
}

TEST(Options, ValuesCanHoldCommas) {
  const TreeOptions options = parse(R"(include=a\,b,,include="c,d",include=e=\[f,partial)");
  EXPECT_EQ(options.edit.include, (std::vector<std::string>{"a,b", "c,d", R"(e=\[f)"}));
  EXPECT_TRUE(options.read.partial);
}

TEST(Options, ThoseOfAMountAreAcceptedWithoutOne) {
  EXPECT_TRUE(parse("gpu_timeout=5,gpu_idle=5,strictatime,context=x,X-a,partial").read.partial);
}

TEST(Options, AWrongValueIsNamed) {
  for (const std::string_view list : {"layout=deep", "dtype=i8", "io", "strip=", "partial=no"}) {
    const std::string_view name = list.substr(0, list.find('='));
    EXPECT_TRUE(test::fails_with(EINVAL, {name}, [&] { parse(list); }));
  }
}

}  // namespace
}  // namespace stfs
