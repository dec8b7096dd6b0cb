// The FUSE callbacks, and the state that they share: the tree, the open files, and the work that
// replies later. The callbacks only translate, and leave every decision to the tree.
#pragma once

#include <fuse_lowlevel.h>
#include <sys/stat.h>

#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "content/content.h"
#include "gpu/service/service.h"
#include "mount/command_line.h"
#include "mount/dispatch/slow_reads.h"
#include "mount/heap.h"
#include "tree/tree.h"
#include "tree/views.h"

namespace stfs {

// Who owns the mount's files, and who else may read them. The kernel enforces it.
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

// One open file.
struct Handle {
  explicit Handle(ContentPtr opened) : content(std::move(opened)) {}

  const ContentPtr content;
  const Cost cost = content->cost();
  // Held shared from the start of a lent reply until it is known whether its bytes were right.
  std::shared_mutex lending;
};

// The contents behind the kernel's file handles. They are owned here, not by the kernel's handles,
// because a mount that ends abruptly releases no handle.
class OpenFiles {
 public:
  uint64_t add(ContentPtr content) {
    auto handle = std::make_shared<Handle>(std::move(content));
    const std::lock_guard lock(mutex_);
    handles_.emplace(++last_number_, std::move(handle));
    return last_number_;
  }

  std::shared_ptr<Handle> find(uint64_t number) const {
    const std::lock_guard lock(mutex_);
    return handles_.at(number);
  }

  // The handle ends after the lock is released, since its content may wait for read-ahead to stop.
  void remove(uint64_t number) {
    decltype(handles_)::node_type closed;
    const std::lock_guard lock(mutex_);
    closed = handles_.extract(number);
  }

  // A file is spoilt, for good, once it may have given wrong bytes.
  void spoil(Inode inode) noexcept {
    const std::lock_guard lock(mutex_);
    try {
      spoilt_.insert(inode);
    } catch (const std::bad_alloc&) {
      is_all_spoilt_ = true;
    }
  }

  bool is_spoilt(Inode inode) const {
    const std::lock_guard lock(mutex_);
    return is_all_spoilt_ || spoilt_.contains(inode);
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    handles_.clear();
  }

 private:
  mutable std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Handle>> handles_;
  uint64_t last_number_ = 0;
  std::set<Inode> spoilt_;
  bool is_all_spoilt_ = false;
};

// As its only argument, this makes mount.safetensors a GPU worker.
inline constexpr const char* gpu_worker_flag = "--gpu-worker";

struct Filesystem {
  static constexpr size_t most_queued_ioctls = 64;

  const Tree& tree;
  Access access;
  CacheMode cache;
  gpu::Service gpu;
  std::atomic<size_t> queued_ioctls = 0;
  Jobs waiting_ioctls{ThreadPool::blocking, most_queued_ioctls};
  OpenFiles open_files;
  SlowReads slow_reads;
  bool saw_init = false;
  HeapTrimmer trimmer;

  // Call this after the workers have stopped. It ends all work that could still reply to a request,
  // or read a source.
  void stop_background_work() {
    gpu.close();
    waiting_ioctls.finish();
    slow_reads.stop();
    open_files.clear();
  }
};

inline Filesystem& filesystem_of(fuse_req_t request) {
  return *static_cast<Filesystem*>(fuse_req_userdata(request));
}

// Each adds one family of callbacks.

void add_name_operations(fuse_lowlevel_ops& operations);
void add_file_operations(fuse_lowlevel_ops& operations);
void add_ioctl_operations(fuse_lowlevel_ops& operations);

}  // namespace stfs
