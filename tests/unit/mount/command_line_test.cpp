#include "mount/command_line.h"

#include "support/failure.h"

namespace stfs {
namespace {

using Words = std::vector<std::string>;

TEST(CommandLine, FlagsMayStandAnywhere) {
  const CommandLine command = parse_command_line(
      Words{"-snouid=5,odd", "model", "-t", "safetensors", "-o", "umask=027,rw", "--", "-m"});
  EXPECT_EQ(command.source, "model");
  EXPECT_EQ(command.mountpoint, "-m");
  EXPECT_EQ(command.options.uid, 5);
  EXPECT_EQ(command.options.umask, 027);
}

TEST(CommandLine, WrongUsageIsNamed) {
  for (const std::string word :
       {"-oodd", "-ouid=-1", "-oumask=8", "-o", "-N", "-x", "--odd", "c"}) {
    EXPECT_TRUE(test::fails_with(EINVAL, {}, [&] {
      parse_command_line(Words{"a", "b", word});
    })) << word;
  }
}

}  // namespace
}  // namespace stfs
