// What mount(8), or a user, asks of the helper.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "options/table.h"

namespace stfs {

struct CommandLine {
  enum class Action { mount, fake, help, version };

  Action action = Action::mount;
  std::string source;
  std::string mountpoint;
  Options options;
  bool foreground = false;
  bool verbose = false;
};

// Takes the arguments after the program's name. Any failure is wrong usage.
CommandLine parse_command_line(std::span<const std::string> arguments);

std::string usage_text();

}  // namespace stfs
