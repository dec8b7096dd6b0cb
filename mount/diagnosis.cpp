#include "mount/diagnosis.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

// Root of a user namespace mounts FUSE itself, so it needs no setuid helper.
constexpr std::string_view own_namespace = "mount in a shell started by 'unshare -Urm'";

bool has_fusermount() {
  const char* path = std::getenv("PATH");
  const std::string folders = fmt::format("/bin:/usr/bin:{}", path != nullptr ? path : "");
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

std::string as_one_line(std::string_view text) {
  std::string line;
  for (const std::string_view part : split(trim(text), '\n')) {
    line.append(line.empty() ? "" : "; ").append(part);
  }
  return line.empty() ? "libfuse gave no reason" : line;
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
  const std::string cause = as_one_line(complaint);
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

}  // namespace stfs
