// What the FUSE callbacks share.
#pragma once

#include <fuse_lowlevel.h>

#include "mount/access.h"
#include "mount/dispatch/slow_reads.h"
#include "mount/heap.h"
#include "mount/operations/ioctls.h"
#include "mount/operations/open_files.h"
#include "tree/tree.h"

namespace stfs {

struct Filesystem {
  const Tree& tree;
  Access access;
  CacheMode cache;
  Ioctls ioctls;
  OpenFiles open_files;
  SlowReads slow_reads;
  bool saw_init = false;
  HeapTrimmer trimmer;

  // After the workers have stopped: ends all that could still reply, or read a source.
  void stop_background_work() {
    ioctls.stop();
    slow_reads.stop();
    open_files.clear();
  }
};

inline Filesystem& filesystem_of(fuse_req_t request) {
  return *static_cast<Filesystem*>(fuse_req_userdata(request));
}

}  // namespace stfs
