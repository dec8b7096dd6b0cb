// The helper's arguments, separated by zero bytes.
#include "base/text.h"
#include "fuzz/fuzzer.h"
#include "mount/command_line.h"

namespace stfs::test::options_fuzzer {

void fuzz(std::string_view input) {
  const std::vector<std::string_view> words = split(input, '\0');
  const CommandLine command =
      parse_command_line(std::vector<std::string>(words.begin(), words.end()));
  if (command.action == CommandLine::Action::mount) {
    require(!command.source.empty() && !command.mountpoint.empty());
    require(command.options.umask.value_or(0) <= 0777);
  }
}

const Registration registration("options", fuzz);

}  // namespace stfs::test::options_fuzzer
