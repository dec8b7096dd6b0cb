// Looking names up and listing them, with their status and their extended attributes.
#include <sys/statvfs.h>

#include "base/checked.h"
#include "base/file_names.h"
#include "base/scratch.h"
#include "mount/dispatch/reply.h"
#include "mount/operations/filesystem.h"

namespace stfs {
namespace {

// Nothing ever changes, so the kernel may keep what it learns for as long as it likes.
constexpr double forever = 1e9;

// `cat` and `cp` size their reads by this. Where each read is a request, a large read costs less
// for each byte; from the page cache, smaller reads keep a pipe's other end busy.
uint64_t best_read_size(const Filesystem& filesystem) {
  return filesystem.cache == CacheMode::always  ? 128 * KiB
         : filesystem.cache == CacheMode::never ? 1 * MiB
                                                : 512 * KiB;
}

mode_t type_bits(FileType type) {
  return type == FileType::folder ? S_IFDIR : type == FileType::link ? S_IFLNK : S_IFREG;
}

struct stat to_stat(const Status& status, const Filesystem& filesystem) {
  const Access& access = filesystem.access;
  const mode_t permissions = status.type == FileType::link     ? 0777
                             : status.type == FileType::folder ? 0777 & ~access.umask
                                                               : 0666 & ~access.umask;
  struct stat result {};
  result.st_ino = status.inode;
  result.st_mode = type_bits(status.type) | permissions;
  result.st_nlink = status.links;
  result.st_uid = access.uid;
  result.st_gid = access.gid;
  result.st_size = static_cast<off_t>(status.size);
  // With fewer blocks than its size needs, `tar -S` would take a file for a hole.
  result.st_blocks = static_cast<blkcnt_t>(divide_up(status.size, 512));
  result.st_blksize = static_cast<blksize_t>(
      std::clamp(std::bit_ceil(status.size), 4 * KiB, best_read_size(filesystem)));
  result.st_atim = result.st_mtim = result.st_ctim = status.modified;
  return result;
}

fuse_entry_param to_entry(const Status& status, const Filesystem& filesystem) {
  return {.ino = status.inode,
          .attr = to_stat(status, filesystem),
          .attr_timeout = forever,
          .entry_timeout = forever};
}

void on_lookup(fuse_req_t request, fuse_ino_t folder, const char* name) {
  answer(request, [&] {
    const Filesystem& filesystem = filesystem_of(request);
    const fuse_entry_param entry = to_entry(filesystem.tree.lookup(folder, name), filesystem);
    if (fuse_reply_entry(request, &entry) != 0) filesystem.tree.forget(entry.ino, 1);
  });
}

void on_forget_multi(fuse_req_t request, size_t count, fuse_forget_data* items) {
  Filesystem& filesystem = filesystem_of(request);
  for (const fuse_forget_data& item : std::span(items, count)) {
    filesystem.tree.forget(item.ino, item.nlookup);
  }
  fuse_reply_none(request);
  filesystem.trimmer.note_freed(count, filesystem.tree.remembered_views());
}

void on_forget(fuse_req_t request, fuse_ino_t inode, uint64_t lookups) {
  fuse_forget_data item{inode, lookups};
  on_forget_multi(request, 1, &item);
}

void on_getattr(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*file*/) {
  answer(request, [&] {
    const Filesystem& filesystem = filesystem_of(request);
    const struct stat status = to_stat(filesystem.tree.status(inode), filesystem);
    fuse_reply_attr(request, &status, forever);
  });
}

void on_readlink(fuse_req_t request, fuse_ino_t inode) {
  answer(request, [&] {
    fuse_reply_readlink(request, filesystem_of(request).tree.link_target(inode).c_str());
  });
}

// Answered, although it could be switched off: fusermount3 opens the root to see if we are dead.
void on_opendir(fuse_req_t request, fuse_ino_t /*inode*/, fuse_file_info* file) {
  file->cache_readdir = 1;
  file->keep_cache = 1;
  fuse_reply_open(request, file);
}

template <bool WithAttributes>
void on_readdir(fuse_req_t request, fuse_ino_t folder, size_t size, off_t position,
                fuse_file_info* /*file*/) {
  answer(request, [&] {
    const Filesystem& filesystem = filesystem_of(request);
    const Scratch buffer(size);
    size_t used = 0;
    std::string name;
    filesystem.tree.list(folder, position, [&](const ListedEntry& listed) {
      // An entry whose `ino` is 0 gives only its name, and the kernel counts no lookup.
      fuse_entry_param entry{};
      entry.attr.st_ino = listed.inode;
      entry.attr.st_mode = type_bits(listed.type);
      if (WithAttributes && listed.has_status) {
        entry = to_entry(filesystem.tree.status(listed.inode), filesystem);
      }
      name = listed.name;
      char* free = buffer.as<char>().data() + used;
      const size_t room = size - used;
      const size_t needed =
          WithAttributes
              ? fuse_add_direntry_plus(request, free, room, name.c_str(), &entry, ++position)
              : fuse_add_direntry(request, free, room, name.c_str(), &entry.attr, ++position);
      if (needed <= room) used += needed;
      return needed <= room;
    });
    reply_bytes(request, buffer.data(), used);
  });
}

void on_statfs(fuse_req_t request, fuse_ino_t /*inode*/) {
  const Filesystem& filesystem = filesystem_of(request);
  struct statvfs status {};
  status.f_bsize = status.f_frsize = 4096;
  status.f_namemax = max_name_length;
  // The kernel checks no permission for this call, and a private model's size is private too.
  if (filesystem.access.lets_read(*fuse_req_ctx(request))) {
    status.f_blocks = divide_up(filesystem.tree.totals().bytes, status.f_frsize);
    status.f_files = filesystem.tree.catalog().size();
  }
  fuse_reply_statfs(request, &status);
}

// A size of 0 asks how much room is needed.
void reply_sized(fuse_req_t request, std::string_view bytes, size_t size) {
  if (size == 0) {
    fuse_reply_xattr(request, bytes.size());
  } else if (size < bytes.size()) {
    fuse_reply_err(request, ERANGE);
  } else {
    reply_bytes(request, bytes.data(), bytes.size());
  }
}

void on_getxattr(fuse_req_t request, fuse_ino_t inode, const char* asked, size_t size) {
  answer(request, [&] {
    std::string name = asked;
    if (name == "shape" || name == "dtype") name.insert(0, "user.");
    // With ENODATA, `ls -l` would go on to ask every file for its ACL and its security label.
    int error = EOPNOTSUPP;
    if (name.starts_with("user.")) {
      if (const auto value = filesystem_of(request).tree.attribute(inode, name)) {
        return reply_sized(request, *value, size);
      }
      error = ENODATA;
    }
    fuse_reply_err(request, error);
  });
}

void on_listxattr(fuse_req_t request, fuse_ino_t inode, size_t size) {
  answer(request, [&] {
    const Filesystem& filesystem = filesystem_of(request);
    std::string names;
    // The kernel checks no permission for a listing, and the root lists the metadata's keys.
    if (inode != Tree::root || filesystem.access.lets_read(*fuse_req_ctx(request))) {
      for (const std::string& name : filesystem.tree.listed_attributes(inode)) {
        names.append(name).push_back('\0');
      }
    }
    reply_sized(request, names, size);
  });
}

}  // namespace

void add_name_operations(fuse_lowlevel_ops& operations) {
  operations.lookup = on_lookup;
  operations.forget = on_forget;
  operations.forget_multi = on_forget_multi;
  operations.getattr = on_getattr;
  operations.readlink = on_readlink;
  operations.opendir = on_opendir;
  operations.readdir = on_readdir<false>;
  operations.readdirplus = on_readdir<true>;
  operations.statfs = on_statfs;
  operations.getxattr = on_getxattr;
  operations.listxattr = on_listxattr;
}

}  // namespace stfs
