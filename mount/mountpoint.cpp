#include "mount/mountpoint.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/descriptor.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

// Root of a user namespace mounts FUSE itself, so it needs no setuid helper.
constexpr std::string_view own_namespace = "mount in a shell started by 'unshare -Urm'";

bool has_fusermount() {
  const std::string folders = "/bin:/usr/bin:" + environment("PATH");
  for (const std::string_view folder : split(folders, ':')) {
    if (access(fmt::format("{}/fusermount3", folder).c_str(), X_OK) == 0) return true;
  }
  return false;
}

bool has_mount_capability() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) != 0 ||
         (sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0;
}

bool ignores_setuid() {
  return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
}

std::string apparmor_advice() {
  if (std::ifstream("/sys/module/apparmor/parameters/enabled").get() != 'Y') return "";
  return ". If 'sudo dmesg | grep apparmor' shows a refusal, mount under your home folder, /mnt "
         "or /tmp, or give a container '--security-opt apparmor=unconfined'";
}

namespace fs = std::filesystem;

std::optional<int> parse_descriptor(std::string_view path) {
  constexpr std::string_view prefix = "/dev/fd/";
  return path.starts_with(prefix) ? parse_integer<int>(path.substr(prefix.size())) : std::nullopt;
}

std::string unmount_command(const std::string& path) {
  return (geteuid() == 0 ? "umount " : "fusermount3 -u ") + shell_word(path);
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

}  // namespace

void refuse_to_mount(std::string_view cause, std::string_view remedy) {
  fail(EPERM, "cannot mount: {}. {}. 'safetensors-fs cat' reads the same files without a mount",
       cause, remedy);
}

void require_fuse_device() {
  if (Descriptor(open("/dev/fuse", O_RDWR | O_CLOEXEC))) return;
  if (errno == EACCES || errno == EPERM) {
    refuse_to_mount("there is no permission to open /dev/fuse",
                    "Mount with sudo, or run 'sudo chmod 666 /dev/fuse', which is its usual mode; "
                    "a container needs '--device /dev/fuse'");
  }
  if (errno != ENOENT && errno != ENODEV && errno != ENXIO) fail_errno("cannot open /dev/fuse");
  refuse_to_mount("there is no /dev/fuse",
                  "Run 'sudo modprobe fuse', or start the container with '--device /dev/fuse "
                  "--cap-add SYS_ADMIN'");
}

void explain_mount_failure(const std::string& mountpoint, std::string_view complaint) {
  std::string cause = fmt::format("{}", fmt::join(split(trim(complaint), '\n'), "; "));
  if (cause.empty()) cause = "libfuse gave no reason";
  const bool is_root = geteuid() == 0;
  if (is_root && !has_mount_capability()) {
    refuse_to_mount("root lacks CAP_SYS_ADMIN here",
                    "Start the container with '--cap-add SYS_ADMIN'" + apparmor_advice());
  }
  if (!has_fusermount()) {
    // Root needs fusermount3 only for auto_unmount, or after the kernel has refused.
    refuse_to_mount("fusermount3 is not installed",
                    is_root
                        ? "Run 'apt-get install fuse3'" + apparmor_advice()
                        : fmt::format("Run 'sudo apt-get install fuse3', or {}", own_namespace));
  }
  if (is_root) refuse_to_mount(cause, "Run 'dmesg' for the kernel's reason" + apparmor_advice());
  if (cause.find("user_allow_other") != cause.npos) {
    refuse_to_mount(cause, "Add that line to /etc/fuse.conf, or leave out allow_other");
  }
  if (access(mountpoint.c_str(), W_OK) != 0) {
    refuse_to_mount(cause, "Mount on a folder of your own, or use sudo");
  }
  if (ignores_setuid()) {
    refuse_to_mount(cause, fmt::format("Setuid programs are disabled here (no_new_privs), so {}",
                                       own_namespace));
  }
  refuse_to_mount(cause, fmt::format("Check that fusermount3 is setuid root, use sudo, or {}{}",
                                     own_namespace, apparmor_advice()));
}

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
