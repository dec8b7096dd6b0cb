#include "mount/diagnosis.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

[[noreturn]] void refuse(std::string_view cause, std::string_view remedy) {
  fail(EPERM, "cannot mount: {}. {}. 'safetensors-fs cat' reads the same files without a mount",
       cause, remedy);
}

bool has_fusermount() {
  const char* path = std::getenv("PATH");
  const std::string folders = fmt::format("/bin:/usr/bin:{}", path != nullptr ? path : "");
  for (const std::string_view folder : split(folders, ':')) {
    if (access(fmt::format("{}/fusermount3", folder).c_str(), X_OK) == 0) return true;
  }
  return false;
}

bool has_apparmor() {
  return std::ifstream("/sys/module/apparmor/parameters/enabled").get() == 'Y';
}

std::string as_one_line(std::string_view text) {
  std::string line;
  for (const std::string_view part : split(trim(text), '\n')) {
    line.append(line.empty() ? "" : "; ").append(part);
  }
  return line.empty() ? "libfuse gave no reason" : line;
}

}  // namespace

void require_fuse_device() {
  if (!Descriptor(open("/dev/fuse", O_RDWR | O_CLOEXEC))) {
    if (errno == EACCES || errno == EPERM) {
      refuse("there is no permission to open /dev/fuse",
             "Mount with sudo, or run 'sudo chmod 666 /dev/fuse', which is its usual mode; a "
             "container needs '--device /dev/fuse'");
    }
    if (errno != ENOENT && errno != ENODEV && errno != ENXIO) fail_errno("cannot open /dev/fuse");
    refuse("there is no /dev/fuse",
           "Run 'sudo modprobe fuse', or start the container with '--device /dev/fuse --cap-add "
           "SYS_ADMIN'");
  }
}

void explain_mount_failure(const std::string& mountpoint, std::string_view complaint) {
  const std::string cause = as_one_line(complaint);
  if (cause.find("fusermount3") != cause.npos && !has_fusermount()) {
    refuse("fusermount3 is not installed", "Run 'sudo apt-get install fuse3', or mount as root");
  }
  if (cause.find("user_allow_other") != cause.npos) {
    refuse(cause, "Add that line to /etc/fuse.conf, or leave out allow_other");
  }
  if (geteuid() != 0 && access(mountpoint.c_str(), W_OK) != 0) {
    refuse(cause, "Mount on a folder of your own, or use sudo");
  }
  std::string remedy = geteuid() == 0 ? "Start the container with '--cap-add SYS_ADMIN'"
                                      : "Use sudo, or check that fusermount3 is setuid root";
  if (has_apparmor()) {
    remedy +=
        ". If 'sudo dmesg | grep apparmor' shows a refusal, mount under your home folder, "
        "/mnt or /tmp, or give a container '--security-opt apparmor=unconfined'";
  }
  refuse(cause, remedy);
}

}  // namespace stfs
