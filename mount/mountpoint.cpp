#include "mount/mountpoint.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "mount/diagnosis.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

std::optional<int> parse_descriptor(std::string_view path) {
  constexpr std::string_view prefix = "/dev/fd/";
  if (!path.starts_with(prefix)) return std::nullopt;
  int fd = 0;
  const auto [end, error] = std::from_chars(path.begin() + prefix.size(), path.end(), fd);
  return error == std::errc() && end == path.end() ? std::optional(fd) : std::nullopt;
}

std::string unmount_command(const std::string& path) {
  return (geteuid() == 0 ? "umount " : "fusermount3 -u ") + shell_word(path);
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

}  // namespace

Mountpoint::Mountpoint(const std::string& path) : path_(path), descriptor_(parse_descriptor(path)) {
  if (descriptor_) {
    if (fcntl(*descriptor_, F_GETFD) < 0) fail_errno("cannot mount on {}", path);
    return;
  }
  // Not stat, which a dead mount still answers from the kernel's cache.
  struct statfs filesystem {};
  const bool exists = statfs(path.c_str(), &filesystem) == 0;
  if (!exists && (errno == ENOTCONN || errno == ECONNABORTED)) {
    refuse_to_mount(path + " is a stale mount whose daemon has ended",
                    fmt::format("Run \"{}\"", unmount_command(path)));
  }
  if (!exists && errno != ENOENT) fail_errno("cannot mount on {}", path);

  fs::path resolved = fs::weakly_canonical(fs::absolute(path));
  path_ = resolved.has_filename() ? resolved : resolved.parent_path();
  if (!exists) return;

  struct stat here {};
  struct stat above {};
  if (stat(path_.c_str(), &here) != 0) fail_errno("cannot mount on {}", path_);
  if (!S_ISDIR(here.st_mode)) fail(ENOTDIR, "cannot mount on {}: it is not a folder", path_);
  if (filesystem.f_type == FUSE_SUPER_MAGIC &&
      stat(fs::path(path_).parent_path().c_str(), &above) == 0 && here.st_dev != above.st_dev) {
    fail(EBUSY, "{} is already mounted; choose another folder, or run: {}", path_,
         unmount_command(path_));
  }
}

void Mountpoint::remove() {
  for (const fs::path& folder : std::exchange(created_, {})) rmdir(folder.c_str());
}

void Mountpoint::refuse_if_it_hides(const Catalog& catalog) const {
  for (const WeightFile* file : catalog.files_and_patches()) {
    for (const std::string& source : {file->source->path(), file->source->real_path()}) {
      if (!is_inside(source, path_)) continue;
      fail(EINVAL, "mounting on {} would hide the source {}; choose another folder", path_, source);
    }
  }
}

void Mountpoint::create() {
  if (descriptor_) return;
  std::vector<fs::path> missing;
  for (fs::path folder = path_; access(folder.c_str(), F_OK) != 0 && errno == ENOENT;
       folder = folder.parent_path()) {
    missing.push_back(folder);
  }
  created_.reserve(created_.size() + missing.size());
  for (; !missing.empty(); missing.pop_back()) {
    if (mkdir(missing.back().c_str(), 0755) == 0) {
      created_.insert(created_.begin(), std::move(missing.back()));
    } else if (errno == EACCES) {
      refuse_to_mount("there is no permission to create " + missing.back().string(),
                      "Mount on a folder of your own, or use sudo");
    } else if (errno != EEXIST) {
      fail_errno("cannot create the mountpoint {}", missing.back().string());
    }
  }
}

}  // namespace stfs
