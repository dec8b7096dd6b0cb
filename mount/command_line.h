// What mount(8), or a user, asks of the helper.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpu/service/options.h"
#include "model/options.h"

namespace stfs {

struct MountOptions {
  TreeOptions tree;
  gpu::Options gpu;
  bool direct_io = false;
  bool debug = false;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<mode_t> umask;
  std::vector<std::string> for_libfuse;  // Passed on as they are.
};

struct CommandLine {
  enum class Action { mount, fake, help, version };

  Action action = Action::mount;
  std::string source;
  std::string mountpoint;
  MountOptions options;
  bool foreground = false;
  bool verbose = false;
};

// Takes the arguments after the program's name. Any failure is wrong usage.
CommandLine parse_command_line(std::span<const std::string> arguments);

std::string_view usage_text();

}  // namespace stfs
