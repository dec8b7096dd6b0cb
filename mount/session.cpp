#include "mount/session.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <array>
#include <fstream>

#include "base/error.h"
#include "mount/diagnosis.h"
#include "mount/log.h"
#include "mount/operations/filesystem.h"

namespace stfs {
namespace {

constexpr int read_ahead_kib = 4096;

// While it lives, standard output and error go to memory. That catches libfuse's complaints, and
// keeps the fusermount3 that `auto_unmount` leaves running from holding the caller's pipes.
class CapturedOutput {
 public:
  CapturedOutput() {
    if (!memory_ || !saved_[0] || !saved_[1]) fail_errno("cannot redirect libfuse's messages");
    dup2(memory_.get(), STDOUT_FILENO);
    dup2(memory_.get(), STDERR_FILENO);
  }
  ~CapturedOutput() {
    dup2(saved_[0].get(), STDOUT_FILENO);
    dup2(saved_[1].get(), STDERR_FILENO);
  }

  std::string text() const {
    std::string text(1024, '\0');
    text.resize(std::max<ssize_t>(pread(memory_.get(), text.data(), text.size(), 0), 0));
    return text;
  }

 private:
  Descriptor memory_{memfd_create("libfuse messages", MFD_CLOEXEC)};
  std::array<Descriptor, 2> saved_{Descriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)),
                                   Descriptor(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0))};
};

std::string option_list(const Options& options, const std::string& source) {
  std::vector<std::string> all = options.for_libfuse;
  all.push_back("fsname=" + source);
  if (geteuid() == 0) all.emplace_back("allow_other");
  if (options.debug) all.emplace_back("debug");

  std::string list = "-oro,nosuid,nodev,default_permissions,subtype=safetensors";
  for (const std::string& option : all) {
    list += ',';
    for (const char c : option) {
      if (c == ',' || c == '\\') list += '\\';
      list += c;
    }
  }
  return list;
}

// AT_STATX_DONT_SYNC sends the filesystem no request, which our stopped workers would never answer.
std::optional<dev_t> device_at(const std::string& path) {
  struct statx status {};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, 0, &status) != 0) return std::nullopt;
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

// Closes /dev/fuse by putting a broken pipe on its descriptor. libfuse then sees POLLERR, concludes
// that the mount is gone, and leaves the path alone.
void disconnect(int device) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  dup3(writer.get(), device, O_CLOEXEC);
}

}  // namespace

Session::Session(Filesystem& filesystem, const Options& options, Mountpoint& mountpoint)
    : mountpoint_(mountpoint) {
  std::string program = "mount.safetensors";
  std::string list = option_list(options, filesystem.tree.catalog().path);
  std::array<char*, 3> words{program.data(), list.data(), nullptr};
  fuse_args arguments = FUSE_ARGS_INIT(2, words.data());
  const fuse_lowlevel_ops callbacks = operations();

  const CapturedOutput output;
  session_.reset(fuse_session_new(&arguments, &callbacks, sizeof callbacks, &filesystem));
  fuse_opt_free_args(&arguments);
  if (!session_) fail(EINVAL, "libfuse cannot start: {}", output.text());
  const auto try_to_mount = [&] {
    mountpoint.create();
    return fuse_session_mount(get(), mountpoint.path().c_str()) == 0;
  };
  // The daemon of a mount that has just ended may remove the folder from under us.
  is_mounted_ = try_to_mount() || (access(mountpoint.path().c_str(), F_OK) != 0 && try_to_mount());
  if (!is_mounted_) explain_mount_failure(mountpoint.path(), output.text());
  fcntl(fuse_session_fd(get()), F_SETFD, FD_CLOEXEC);
  adopt_libfuse_log();
}

void Session::wait_until_answering() {
  if (mountpoint_.descriptor()) return;
  struct stat status {};
  if (stat(mountpoint_.path().c_str(), &status) != 0) {
    fail_errno("the mount on {} does not answer", mountpoint_.path());
  }
  device_ = status.st_dev;
  // This setting is the mount's own, and goes with it. Only root may change it, and only now,
  // since the kernel resets it at INIT.
  std::ofstream(
      fmt::format("/sys/class/bdi/{}:{}/read_ahead_kb", major(status.st_dev), minor(status.st_dev)))
      << read_ahead_kib;
}

void Session::unmount() {
  if (!std::exchange(is_mounted_, false)) return;
  // libfuse unmounts by path, but after a lazy unmount another filesystem may be there.
  if (device_ && device_at(mountpoint_.path()) != device_) disconnect(fuse_session_fd(get()));
  fuse_session_unmount(get());
}

}  // namespace stfs
