#include "mount/command_line.h"

#include <getopt.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"

namespace stfs {
namespace {

using Action = CommandLine::Action;

// The arguments, before any operand or option is interpreted.
struct Words {
  std::vector<std::string> operands;
  std::vector<Option> options;
  bool is_sloppy = false;
};

constexpr int foreground_flag = 256;  // It has no letter.
constexpr std::array<option, 4> long_flags{{{"foreground", no_argument, nullptr, foreground_flag},
                                            {"help", no_argument, nullptr, 'h'},
                                            {"version", no_argument, nullptr, 'V'},
                                            {}}};

// The "-" lets flags follow operands whatever POSIXLY_CORRECT says, and gives operands the code 1.
// The ":" leaves the error messages to us.
constexpr const char* short_flags = "-:fhnNo:rst:vVw";

std::string advice_for_flag(std::string_view word) {
  NearestNames nearest(word);
  for (const option& flag : std::span(long_flags).first(long_flags.size() - 1))
    nearest.offer(std::string("--") + flag.name);
  const std::string as_option = suggest_as_option(word, OptionScope::mount);
  return as_option.empty() ? nearest.suggestion() : as_option;
}

void apply_flag(int flag, std::string_view word, CommandLine& command, Words& words) {
  switch (flag) {
    case 1: words.operands.emplace_back(optarg); break;
    case 'o': std::ranges::move(split_options(optarg), std::back_inserter(words.options)); break;
    case 'f': command.action = std::max(command.action, Action::fake); break;
    case 'h': command.action = Action::help; break;
    case 'V': command.action = Action::version; break;
    case 's': words.is_sloppy = true; break;
    case 'v': command.verbose = true; break;
    case foreground_flag: command.foreground = true; break;
    case 'N': fail(EINVAL, "-N is not supported; run this under 'nsenter --mount=NAMESPACE'");
    case ':': fail(EINVAL, "-{} needs a value", static_cast<char>(optopt));
    case '?':
      if (word.starts_with("--"))
        fail(EINVAL, "unknown flag {}{}", quote(word), advice_for_flag(word));
      fail(EINVAL, "unknown flag -{}", static_cast<char>(optopt));
    default: break;  // mount(8) may pass -n, -r, -t and -w, which change nothing here.
  }
}

Words read_flags(std::span<const std::string> arguments, CommandLine& command) {
  std::vector<char*> argv{const_cast<char*>("mount.safetensors")};
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  const auto argc = static_cast<int>(argv.size());
  argv.push_back(nullptr);

  Words words;
  optind = 0;  // Makes glibc forget any earlier scan.
  while (true) {
    const char* word = argv[std::max(optind, 1)];
    const int flag = getopt_long(argc, argv.data(), short_flags, long_flags.data(), nullptr);
    if (flag == -1) break;
    apply_flag(flag, word, command, words);
  }
  words.operands.insert(words.operands.end(), argv.begin() + optind, argv.end() - 1);
  return words;
}

}  // namespace

CommandLine parse_command_line(std::span<const std::string> arguments) {
  CommandLine command;
  const Words words = read_flags(arguments, command);
  if (command.action == Action::help || command.action == Action::version) return command;

  if (words.operands.size() != 2) {
    fail(EINVAL, "expected a SOURCE and a MOUNTPOINT, but got {}",
         plural(words.operands.size(), "operand"));
  }
  command.source = words.operands[0];
  command.mountpoint = words.operands[1];
  if (command.source.empty() || command.mountpoint.empty()) fail(EINVAL, "an operand is empty");
  for (const Option& option : words.options) {
    if (!apply_option(command.options, option, OptionScope::mount) && !words.is_sloppy) {
      option.reject_as_unknown(suggest_option(option.name, OptionScope::mount));
    }
  }
  command.foreground |= command.options.debug;
  return command;
}

std::string usage_text() {
  return R"(Usage: mount.safetensors SOURCE MOUNTPOINT [-o OPTION,...] [-sfnv] [--foreground]

Shows a model's tensors as files. SOURCE is a file, an index, a folder, an
http(s):// address, hf://ORG/NAME[@REVISION] on the Hugging Face Hub, or
hf:ORG/NAME[@REVISION] in its local cache.

  mount.safetensors model/ /mnt/m
  cat /mnt/m/.model/README
  umount /mnt/m                   (without root: fusermount3 -u /mnt/m)

Options:
)" + options_help(OptionScope::mount) +
         R"(
Flags:
  -f             fake: check everything, mount nothing
  -s             ignore unknown options
  -v             print the model's size, even when not at a terminal
  --foreground   stay attached, and log to standard error
  --help, --version

Exit status: 0 mounted, 1 wrong usage, 32 could not mount. See mount.safetensors(8).
)";
}

}  // namespace stfs
