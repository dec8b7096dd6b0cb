// The `gpu-check` command.
#pragma once

namespace CLI {
class App;
}

namespace stfs {

// If the command is chosen, parsing runs it and sets `status`.
void add_gpu_check(CLI::App& program, int& status);

}  // namespace stfs
