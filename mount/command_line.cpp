#include "mount/command_line.h"

#include <algorithm>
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

class Parser {
 public:
  explicit Parser(std::span<const std::string> arguments) : rest_(arguments) {}

  CommandLine parse() {
    while (!rest_.empty()) parse_argument(take());
    if (command_.action == Action::help || command_.action == Action::version) return command_;

    if (operands_.size() != 2) {
      fail(EINVAL, "expected a SOURCE and a MOUNTPOINT, but got {}",
           plural(operands_.size(), "operand"));
    }
    command_.source = operands_[0];
    command_.mountpoint = operands_[1];
    if (command_.source.empty() || command_.mountpoint.empty()) fail(EINVAL, "an operand is empty");
    for (const Option& option : options_) {
      if (!apply_mount_option(command_.options, option) && !is_sloppy_) {
        fail(EINVAL, "unknown option {}", quote(option.name));
      }
    }
    command_.foreground |= command_.options.debug;
    return command_;
  }

 private:
  using Action = CommandLine::Action;

  std::string_view take() {
    const std::string_view argument = rest_.front();
    rest_ = rest_.subspan(1);
    return argument;
  }

  void parse_argument(std::string_view argument) {
    if (argument == "--") {
      while (!rest_.empty()) operands_.push_back(take());
    } else if (argument == "--help") {
      command_.action = Action::help;
    } else if (argument == "--version") {
      command_.action = Action::version;
    } else if (argument == "--foreground") {
      command_.foreground = true;
    } else if (argument.starts_with("--")) {
      fail(EINVAL, "unknown flag {}", quote(argument));
    } else if (argument.size() > 1 && argument[0] == '-') {
      for (std::string_view letters = argument.substr(1); !letters.empty();) parse_letter(letters);
    } else {
      operands_.push_back(argument);
    }
  }

  void parse_letter(std::string_view& letters) {
    const char letter = letters[0];
    letters.remove_prefix(1);
    const auto take_value = [&] {
      if (letters.empty() && rest_.empty()) fail(EINVAL, "-{} needs a value", letter);
      return letters.empty() ? take() : std::exchange(letters, {});
    };
    switch (letter) {
      case 'o':
        for (Option& option : split_options(take_value())) options_.push_back(std::move(option));
        break;
      case 'f': command_.action = std::max(command_.action, Action::fake); break;
      case 'h': command_.action = Action::help; break;
      case 'V': command_.action = Action::version; break;
      case 's': is_sloppy_ = true; break;
      case 'v': command_.verbose = true; break;
      case 't': take_value(); break;
      case 'n':
      case 'r':
      case 'w': break;
      case 'N': fail(EINVAL, "-N is not supported; run this under 'nsenter --mount=NAMESPACE'");
      default: fail(EINVAL, "unknown flag -{}", letter);
    }
  }

  std::span<const std::string> rest_;
  CommandLine command_;
  std::vector<std::string_view> operands_;
  std::vector<Option> options_;
  bool is_sloppy_ = false;
};

}  // namespace

CommandLine parse_command_line(std::span<const std::string> arguments) {
  return Parser(arguments).parse();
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
