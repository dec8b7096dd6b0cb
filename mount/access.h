// Who owns the mount's files, and who else may read them. The kernel enforces it.
#pragma once

#include <fuse_lowlevel.h>
#include <sys/stat.h>

#include "mount/command_line.h"

namespace stfs {

struct Access {
  uid_t uid;
  gid_t gid;
  mode_t umask;

  bool is_owner_or_root(uid_t caller) const { return caller == uid || caller == 0; }

  // For the few requests on which the kernel checks no permission.
  bool lets_read(const fuse_ctx& caller) const {
    return is_owner_or_root(caller.uid) || (umask & (caller.gid == gid ? S_IRGRP : S_IROTH)) == 0;
  }
};

Access decide_access(const Options& options, bool sources_are_public);

}  // namespace stfs
