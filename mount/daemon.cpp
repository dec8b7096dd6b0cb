#include "mount/daemon.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "io/local/names_in.h"
#include "mount/log.h"
#include "mount/serve.h"

namespace stfs {
namespace {

std::vector<int> open_descriptors() {
  std::vector<int> descriptors;
  std::error_code no_proc;
  for (const std::string& name : names_in("/proc/self/fd", no_proc)) {
    descriptors.push_back(std::stoi(name));
  }
  // The listing's own descriptor is closed by now, and close-on-exec ones were not inherited.
  std::erase_if(descriptors, [](int fd) { return fd <= STDERR_FILENO || fcntl(fd, F_GETFD) != 0; });
  return descriptors;
}

int wait_for_daemon(pid_t child, int ready) {
  char byte = 0;
  if (TEMP_FAILURE_RETRY(read(ready, &byte, 1)) == 1) return EXIT_SUCCESS;
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFSIGNALED(status)) {
    log_error(std::string("the daemon died while mounting: ") + strsignal(WTERMSIG(status)));
  }
  return status_mount_failure;
}

}  // namespace

Daemon::Daemon() : inherited_(open_descriptors()) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  const Descriptor parents_end(ends[0]);
  ready_.reset(ends[1]);
  const pid_t child = fork();
  if (child < 0) fail_errno("cannot start the daemon");
  if (child == 0) return;
  ready_.reset();
  _exit(wait_for_daemon(child, parents_end.get()));
}

void Daemon::detach(std::optional<int> keep) {
  const Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!null || chdir("/") != 0) fail_errno("cannot go into the background");
  setsid();
  log_to_syslog();
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) dup2(null.get(), fd);
  for (const int fd : inherited_) {
    if (fd != keep) close(fd);
  }
  // If the command was killed meanwhile, nobody was told of a mount, so there must be none.
  if (write(ready_.get(), "", 1) != 1) fail_errno("the command ended before the mount was ready");
  ready_.reset();
}

}  // namespace stfs
