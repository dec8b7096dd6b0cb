#include "cli/commands/staged_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <random>

#include "base/error.h"
#include "io/local/names_in.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// A mountpoint cannot be replaced, and a shell would be left in the old working folder.
bool must_stay(const fs::path& folder) {
  struct statx status {};
  std::error_code ignored;
  return fs::equivalent(folder, ".", ignored) ||
         (statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 &&
          (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0);
}

void move(const fs::path& from, const fs::path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) fail_errno("cannot create {}", to.string());
}

}  // namespace

void require_missing_or_empty(const fs::path& path) {
  std::error_code error;
  const bool is_empty = names_in(path, error, 1).empty();
  if (error && error.value() != ENOENT)
    fail(error.value(), "cannot export to {}: {}", path.string(), error.message());
  if (!is_empty) fail(ENOTEMPTY, "{} is not empty; name a new or an empty folder", path.string());
}

// Beside the destination, one rename publishes everything. Inside it is the second choice.
StagedFolder::StagedFolder(const fs::path& destination, mode_t mode)
    : destination_(fs::weakly_canonical(fs::absolute(destination))) {
  if (!destination_.has_filename()) destination_ = destination_.parent_path();
  std::error_code shows_below;
  fs::create_directories(destination_.parent_path(), shows_below);
  const bool exists = fs::exists(destination_);
  const bool is_staged =
      (!must_stay(destination_) && try_staging_in(destination_.parent_path(), mode)) ||
      (exists && try_staging_in(destination_, mode));
  if (!is_staged) fail_errno("cannot create {}", destination_.string());
  start_cleaner();
}

bool StagedFolder::try_staging_in(const fs::path& folder, mode_t mode) {
  staging_ = folder / fmt::format(".export-{:08x}", std::random_device()());
  struct stat old {};
  if (mkdir(staging_.c_str(), mode) != 0) return false;
  // The folder that it replaces may have been made private, or given to someone, on purpose.
  if (folder == destination_ || stat(destination_.c_str(), &old) != 0) return true;
  if (chown(staging_.c_str(), old.st_uid, old.st_gid) == 0 &&
      chmod(staging_.c_str(), old.st_mode & 07777) == 0)
    return true;
  rmdir(staging_.c_str());
  return false;
}

// No handler runs after SIGKILL, so another process waits for our end of a pipe to close.
void StagedFolder::start_cleaner() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return;
  const Descriptor other_end(ends[0]);
  lifeline_.reset(ends[1]);
  cleaner_ = fork();
  if (cleaner_ > 0) setpgid(cleaner_, 0);  // Out of reach of Ctrl-C, even before it first runs.
  if (cleaner_ != 0) return;

  std::signal(SIGTERM, SIG_IGN);
  lifeline_.reset();
  char byte = 0;
  TEMP_FAILURE_RETRY(read(other_end.get(), &byte, 1));
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
  _exit(0);
}

void StagedFolder::publish() {
  if (staging_.parent_path() != destination_) return move(staging_, destination_);
  std::error_code error;
  for (const std::string& name : names_in(staging_, error))
    move(staging_ / name, destination_ / name);
  if (error) fail(error.value(), "cannot list {}: {}", staging_.string(), error.message());
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
  lifeline_.reset();
  if (cleaner_ > 0) TEMP_FAILURE_RETRY(waitpid(cleaner_, nullptr, 0));
}

}  // namespace stfs
