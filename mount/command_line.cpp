#include "mount/command_line.h"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

bool is_one_of(std::string_view word, std::string_view words) {
  const std::vector<std::string_view> list = split(words, ' ');
  return std::find(list.begin(), list.end(), word) != list.end();
}

// These come from mount(8) and fstab, and mean nothing to a mount that is always ro,nosuid,nodev.
bool is_generic(std::string_view name) {
  return name.starts_with("x-") || name.starts_with("X-") ||
         is_one_of(
             name,
             "rw ro defaults auto noauto nofail _netdev user users nouser owner group comment "
             "dev nodev suid nosuid exec sync async dirsync atime noatime diratime nodiratime "
             "relatime norelatime strictatime nostrictatime lazytime nolazytime iversion "
             "noiversion mand nomand silent loud symfollow nosymfollow default_permissions "
             "nonempty seclabel user_id group_id helper uhelper");
}

uint32_t parse_number(const Option& option, int base, uint32_t most, std::string_view expected) {
  const std::string& text = option.required_value();
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc() || *end != '\0' || number > most) option.reject_value(expected);
  return number;
}

std::chrono::seconds parse_seconds(const Option& option) {
  constexpr std::string_view expected = "a number of seconds from 1 to 1000000";
  const uint32_t seconds = parse_number(option, 10, 1'000'000, expected);
  if (seconds == 0) option.reject_value(expected);
  return std::chrono::seconds(seconds);
}

bool apply_mount_option(MountOptions& options, const Option& option) {
  const std::string& name = option.name;
  if (name == "direct_io") {
    options.direct_io = option.as_flag();
  } else if (name == "debug") {
    options.debug = option.as_flag();
  } else if (name == "gpu") {
    if (!is_one_of(option.required_value(), "on off")) option.reject_value("on or off");
    options.gpu.is_enabled = option.value == "on";
  } else if (name == "gpu_timeout") {
    options.gpu.timeout = parse_seconds(option);
  } else if (name == "gpu_idle") {
    options.gpu.idle = parse_seconds(option);
  } else if (name == "uid") {
    options.uid = parse_number(option, 10, UINT32_MAX - 1, "a user's number");
  } else if (name == "gid") {
    options.gid = parse_number(option, 10, UINT32_MAX - 1, "a group's number");
  } else if (name == "umask") {
    options.umask = parse_number(option, 8, 0777, "an octal mask such as 027");
  } else if (is_one_of(name, "allow_other auto_unmount noexec") && option.as_flag()) {
    options.for_libfuse.push_back(name);
  } else if (is_one_of(name, "context fscontext defcontext rootcontext")) {
    options.for_libfuse.push_back(fmt::format("{}=\"{}\"", name, option.required_value()));
  } else if (name == "remount") {
    fail(EINVAL, "a mount cannot be changed; unmount it and mount it again");
  } else {
    return options.tree.apply(option) || is_generic(name);
  }
  return true;
}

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
      if (word.starts_with("--")) fail(EINVAL, "unknown flag {}", quote(word));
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
    if (!apply_mount_option(command.options, option) && !words.is_sloppy) {
      fail(EINVAL, "unknown option {}", quote(option.name));
    }
  }
  command.foreground |= command.options.debug;
  return command;
}

std::string_view usage_text() {
  return R"(Usage: mount.safetensors SOURCE MOUNTPOINT [-o OPTION,...] [-sfnv] [--foreground]

Shows a model's tensors as files. SOURCE is a file, an index, a folder, or
hf:ORG/NAME[@REVISION] in the local Hugging Face cache.

  mount.safetensors model/ /mnt/m
  cat /mnt/m/.model/README
  umount /mnt/m                   (without root: fusermount3 -u /mnt/m)

Options:
  include=GLOB, exclude=GLOB   keep only some tensors; repeatable
  strip=PREFIX                 drop this prefix from names
  layout=flat|nested           with nested, dots in names make folders
  variant=NAME                 prefer *.NAME.* weights, such as fp16
  dtype=f16|bf16|f32|f64       show all F16, BF16, F32 and F64 tensors as this
  partial                      mount what is intact in a damaged checkpoint
  direct_io                    skip the mount's page cache
  io=auto|mmap|pread           how sources are read
  gpu=off                      refuse the GPU ioctls; see safetensors-fs-gpu(7)
  gpu_timeout=S, gpu_idle=S    seconds before a stuck or an idle GPU worker ends
  allow_other, auto_unmount, uid=N, gid=N, umask=MASK, debug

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
