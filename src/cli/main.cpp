// safetensors-fs: the same tree as the mount, where FUSE is not available.
#include <CLI/CLI.hpp>

#include "cli/gpu_check/command.h"

int main(int argc, char** argv) {
  constexpr int status_trouble = 2;
  int status = EXIT_SUCCESS;
  CLI::App program("Reads a model's tensors without a mount.", "safetensors-fs");
  program.require_subcommand(1);
  stfs::add_gpu_check(program, status);
  try {
    program.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? EXIT_SUCCESS : status_trouble;
  }
  return status;
}
