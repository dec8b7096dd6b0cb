// The FUSE callbacks, by family. They translate, and leave every decision to the tree.
#pragma once

#include <fuse_lowlevel.h>

namespace stfs {

fuse_lowlevel_ops operations();

void add_name_operations(fuse_lowlevel_ops& operations);
void add_file_operations(fuse_lowlevel_ops& operations);
void add_attribute_operations(fuse_lowlevel_ops& operations);
void add_ioctl_operations(fuse_lowlevel_ops& operations);

}  // namespace stfs
