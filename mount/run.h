// mount.safetensors, the mount(8) helper, from its arguments to its exit status.
#pragma once

namespace stfs {

int run_mount_helper(int argc, char** argv);

}  // namespace stfs
