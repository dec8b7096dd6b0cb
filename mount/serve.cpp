#include "mount/serve.h"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "base/environment.h"
#include "base/error.h"
#include "base/scope_guard.h"
#include "base/text.h"
#include "mount/dispatch/workers.h"
#include "mount/heap.h"
#include "mount/log.h"
#include "mount/operations/filesystem.h"
#include "runtime/timer.h"

namespace stfs {
namespace {

void on_init(void* data, fuse_conn_info* connection) {
  // Nothing changes, so nothing needs revalidating. Requests are too small to gain from splicing.
  connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
  // Left to choose, the kernel asks for attributes with only the first page of a listing.
  connection->want &= ~FUSE_CAP_READDIRPLUS_AUTO;
  connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
#ifdef FUSE_CAP_DIRECT_IO_ALLOW_MMAP
  connection->want |= connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
#endif
  // Read-ahead on a stalled source holds these slots, and must leave some for the other sources.
  connection->max_background = 1024;
  connection->congestion_threshold = 768;
  static_cast<Filesystem*>(data)->saw_init = true;
}

fuse_lowlevel_ops all_operations() {
  fuse_lowlevel_ops operations{};
  operations.init = on_init;
  add_name_operations(operations);
  add_file_operations(operations);
  add_ioctl_operations(operations);
  return operations;
}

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

// A libfuse session, and the kernel's mount of it.
class Session : Immovable {
 public:
  // Creates the mountpoint, and mounts. Nothing is answered until there are workers.
  Session(Filesystem& filesystem, const Options& options, Mountpoint& mountpoint)
      : mountpoint_(mountpoint) {
    std::string name = "mount.safetensors";
    std::string list = option_list(options, filesystem.tree.catalog().path);
    std::array<char*, 3> words{name.data(), list.data(), nullptr};
    fuse_args arguments = FUSE_ARGS_INIT(2, words.data());
    const fuse_lowlevel_ops callbacks = all_operations();

    const CapturedOutput output;
    session_.reset(fuse_session_new(&arguments, &callbacks, sizeof callbacks, &filesystem));
    fuse_opt_free_args(&arguments);
    if (!session_) fail(EINVAL, "libfuse cannot start: {}", output.text());
    const auto try_to_mount = [&] {
      mountpoint.create();
      return fuse_session_mount(get(), mountpoint.path().c_str()) == 0;
    };
    // The daemon of a mount that has just ended may remove the folder from under us.
    is_mounted_ =
        try_to_mount() || (access(mountpoint.path().c_str(), F_OK) != 0 && try_to_mount());
    if (!is_mounted_) explain_mount_failure(mountpoint.path(), output.text());
    fcntl(fuse_session_fd(get()), F_SETFD, FD_CLOEXEC);
    // With `auto_unmount`, fusermount3 waits for a socket to close, and then unmounts only if the
    // device is closed already. Linux releases a dead process's files from the highest descriptor
    // down, so this copy, which is above the socket, makes the device go first.
    device_above_socket_.reset(fcntl(fuse_session_fd(get()), F_DUPFD_CLOEXEC, 0));
    adopt_libfuse_log();
  }

  ~Session() { unmount(); }

  fuse_session* get() const { return session_.get(); }

  // Waits until the mount answers, and then raises the kernel's read-ahead, if we are allowed to.
  void wait_until_answering() {
    if (mountpoint_.descriptor()) return;
    struct stat status {};
    if (stat(mountpoint_.path().c_str(), &status) != 0) {
      fail_errno("the mount on {} does not answer", mountpoint_.path());
    }
    device_ = status.st_dev;
    // This setting is the mount's own, and goes with it. Only root may change it, and only now,
    // since the kernel resets it at INIT.
    std::ofstream(fmt::format("/sys/class/bdi/{}:{}/read_ahead_kb", major(status.st_dev),
                              minor(status.st_dev)))
        << read_ahead_kib;
  }

  // Leaves alone whatever has taken our place on the mountpoint.
  void unmount() {
    if (!std::exchange(is_mounted_, false)) return;
    device_above_socket_.reset();
    // libfuse unmounts by path, but after a lazy unmount another filesystem may be there.
    if (device_ && device_at(mountpoint_.path()) != device_) disconnect(fuse_session_fd(get()));
    fuse_session_unmount(get());
  }

 private:
  const Mountpoint& mountpoint_;
  std::unique_ptr<fuse_session, void (*)(fuse_session*)> session_{nullptr, fuse_session_destroy};
  Descriptor device_above_socket_;
  bool is_mounted_ = false;
  std::optional<dev_t> device_;  // Known once the mount has answered.
};

// The RequestQueue of a libfuse session.
class FuseQueue final : public RequestQueue {
 public:
  explicit FuseQueue(fuse_session* session) : session_(session) {}

  int descriptor() const override { return fuse_session_fd(session_); }
  std::unique_ptr<Receiver> make_receiver() override { return std::make_unique<Buffer>(session_); }

 private:
  class Buffer final : public Receiver {
   public:
    explicit Buffer(fuse_session* session) : session_(session) {}
    ~Buffer() override { std::free(request_.mem); }

    int receive() noexcept override { return fuse_session_receive_buf(session_, &request_); }

    // Requests are small, except that a daemon which has fallen behind is sent up to 1 MiB of
    // forgotten inodes at once. Each worker would keep the pages that such a request filled.
    void process() noexcept override {
      const MutableBytes filled(static_cast<std::byte*>(request_.mem), request_.size);
      fuse_session_process_buf(session_, &request_);
      if (filled.size() > 32 * KiB) release_pages(filled);
    }

   private:
    fuse_session* const session_;
    fuse_buf request_{};
  };

  fuse_session* const session_;
};

// Only root can have been started by sudo on someone's behalf.
uint32_t behind_sudo(const char* variable, uint32_t otherwise) {
  return parse_integer<uint32_t>(geteuid() == 0 ? environment(variable) : "").value_or(otherwise);
}

Access decide_access(const Options& options, bool sources_are_public) {
  return {options.uid.value_or(behind_sudo("SUDO_UID", getuid())),
          options.gid.value_or(behind_sudo("SUDO_GID", getgid())),
          options.umask.value_or(sources_are_public ? 022 : 077)};
}

using namespace std::chrono_literals;

// These signals are blocked before the workers start, as in the pools, so that only `sigwait`
// ever sees them.
sigset_t block_ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    // Under nohup, closing the terminal must not end the mount.
    if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// The kernel queues INIT as it mounts, and sends nothing else until that is answered.
void answer_init(RequestQueue& queue, const Filesystem& filesystem) {
  pollfd device{queue.descriptor(), POLLIN, 0};
  const std::unique_ptr<RequestQueue::Receiver> receiver = queue.make_receiver();
  if (poll(&device, 1, 10'000) > 0 && receiver->receive() > 0) receiver->process();
  if (!filesystem.saw_init) fail(EIO, "the kernel did not set the mount up; try -o debug");
}

// Runs `stop`. A thread that is stuck on a stalled source must not keep the mount alive, so after
// three seconds this unmounts regardless, and ends the process with `status`.
void stop_in_time(FunctionRef<void()> stop, Session& session, Mountpoint& mountpoint, int status) {
  Timer deadline([&] {
    log_warning("unmounting with requests still stuck");
    session.unmount();
    mountpoint.remove();
    _exit(status);
  });
  deadline.try_to_arm(3s);  // Stopping without a deadline is better than not stopping.
  stop();
}

}  // namespace

void serve(const Tree& tree, const Options& options, Mountpoint& mountpoint,
           const std::function<void()>& on_ready) {
  const sigset_t ending = block_ending_signals();
  std::signal(SIGPIPE, SIG_IGN);
  Filesystem filesystem{tree, decide_access(options, tree.catalog().is_public()), options.cache,
                        gpu::Service(tree, options.gpu, {"mount.safetensors", gpu_worker_flag})};
  Session session(filesystem, options, mountpoint);
  FuseQueue queue(session.get());
  answer_init(queue, filesystem);

  // However this function ends, all that could still reply stops before the session is freed.
  int status = status_mount_failure;
  std::atomic<int> device_error = 0;
  std::optional<Workers> workers;
  const ScopeGuard stop_replying([&] {
    const auto stop = [&] {
      workers.reset();
      filesystem.stop_background_work();
    };
    stop_in_time(stop, session, mountpoint, status);
  });
  workers.emplace(queue, [&](int error) {
    if (error != 0) device_error = error;
    kill(getpid(), SIGTERM);
  });
  session.wait_until_answering();
  on_ready();
  release_freed_memory();

  int received = 0;
  sigwait(&ending, &received);
  if (const int error = device_error; error != 0) {
    errno = error;
    fail_errno("{} is unmounted, since /dev/fuse cannot be read", mountpoint.path());
  }
  status = EXIT_SUCCESS;
}

}  // namespace stfs
