// Why FUSE cannot be used here, and what to run about it.
#pragma once

#include <string>

namespace stfs {

// Every refusal has this form, and ends with the way that needs no mount.
[[noreturn]] void refuse_to_mount(std::string_view cause, std::string_view remedy);

// Fails if /dev/fuse is missing or out of reach.
void require_fuse_device();

// `complaint` is what libfuse and fusermount3 printed.
[[noreturn]] void explain_mount_failure(const std::string& mountpoint, std::string_view complaint);

}  // namespace stfs
