#include "cli/gpu_check/command.h"

namespace stfs {

void add_gpu_check(CLI::App& /*program*/, int& /*status*/) {}

}  // namespace stfs
