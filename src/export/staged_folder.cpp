#include "export/staged_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "discover/file_name.h"
#include "io/local/names_in.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// The prefixes differ, since the hidden folder beside `a/b` is no unfinished export into `a`.
constexpr std::string_view beside_prefix = ".export-";
constexpr std::string_view inside_prefix = ".unfinished-export-";

bool is_unfinished_export(const std::string& name) {
  return name.starts_with(inside_prefix) && name.size() == inside_prefix.size() + 8;
}

// Returns the unfinished exports in a folder, and fails if it holds anything else.
std::vector<std::string> unfinished_exports_in(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names = names_in(folder, error, 100);
  if (error && error.value() != ENOENT)
    fail(error.value(), "cannot export to {}: {}", folder.string(), error.message());
  if (const auto other = std::ranges::find_if_not(names, is_unfinished_export);
      other != names.end()) {
    fail(ENOTEMPTY, "{} is not empty, as it holds {}; name a new or an empty folder",
         folder.string(), quote(*other));
  }
  return names;
}

[[noreturn]] void refuse_second_export(const fs::path& folder) {
  fail(EBUSY, "another export is writing into {}; name another folder", folder.string());
}

// A mountpoint cannot be replaced, and a shell would be left in the old working folder.
bool must_stay(const fs::path& folder) {
  struct statx status {};
  std::error_code ignored;
  return fs::equivalent(folder, ".", ignored) ||
         (statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 &&
          (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0);
}

// The folders above `path`, from its parent to the first that exists.
std::vector<fs::path> ancestors_up_to_existing(const fs::path& path) {
  std::vector<fs::path> ancestors{path.parent_path()};
  std::error_code ignored;
  while (!fs::exists(ancestors.back(), ignored) && ancestors.back().has_relative_path())
    ancestors.push_back(ancestors.back().parent_path());
  return ancestors;
}

std::optional<ino_t> inode_at(const Descriptor& folder, const std::string& name) {
  struct stat status {};
  if (fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  return status.st_ino;
}

// Like fs::remove_all, but it allocates nothing.
void remove_all_at(int parent, const char* name) {
  const Descriptor folder(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  alignas(dirent64) char listing[4096];
  for (ssize_t size = 0;
       folder && (size = getdents64(folder.get(), listing, sizeof listing)) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(listing + at);
      const std::string_view child = entry->d_name;
      if (child != "." && child != "..") remove_all_at(folder.get(), entry->d_name);
      at += entry->d_reclen;
    }
  }
  unlinkat(parent, name, folder ? AT_REMOVEDIR : 0);
}

}  // namespace

// `missing/..` is resolved by its text, and may leave a link that the first pass did not reach.
fs::path resolved_destination(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  if (!error) real = fs::weakly_canonical(real, error);
  if (error) fail(error.value(), "cannot export to {}: {}", path.string(), error.message());
  return real.has_filename() ? real : real.parent_path();
}

// NFS has no RENAME_NOREPLACE, but a link never replaces either. Where neither works, the kernel
// has still just seen that the name is free.
bool move_without_replacing(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  if (errno != EINVAL) return false;
  if (link(from.c_str(), to.c_str()) == 0) return unlink(from.c_str()) == 0;
  return errno != EEXIST && ::rename(from.c_str(), to.c_str()) == 0;
}

// Weights come last, and their indexes after them, so that a half-published folder does not load.
int publishing_order(const std::string& name) {
  const std::optional<FileName> weights = classify(name, "");
  return !weights ? 0 : weights->is_index ? 2 : 1;
}

void require_missing_or_empty(const fs::path& path) {
  unfinished_exports_in(resolved_destination(path));
}

// A folder may let us write and not read, and some filesystems cannot flush a folder.
void flush(const fs::path& path, const fs::path& name) {
  const Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (fd ? fsync(fd.get()) == 0 || errno == EINVAL : errno == EACCES) return;
  fail_errno("cannot write {}", name.string());
}

StagedFolder::StagedFolder(const fs::path& destination, mode_t mode, std::vector<std::string> names)
    : destination_(resolved_destination(destination)),
      ancestors_(ancestors_up_to_existing(destination_)),
      names_(std::move(names)) {
  const uint32_t number = std::random_device()();
  beside_ = destination_.parent_path() / fmt::format("{}{:08x}", beside_prefix, number);
  inside_ = destination_ / fmt::format("{}{:08x}", inside_prefix, number);
  discarded_ = destination_ / fmt::format("{}{:08x}", inside_prefix, ~number);

  start_cleaner();
  try {
    claim_destination();
    std::error_code shows_below;
    fs::create_directories(destination_.parent_path(), shows_below);
    const bool exists = fs::exists(destination_, shows_below);
    is_inside_ = must_stay(destination_) || !try_staging_beside(mode);
    if (is_inside_ && (!exists || mkdir(inside_.c_str(), mode) != 0))
      fail_errno("cannot create {}", destination_.string());
  } catch (...) {
    end_cleaner();
    throw;
  }
}

StagedFolder::~StagedFolder() {
  undo(is_moving_);
  end_cleaner();
}

// The cleaner starts first and blocks every signal, so a hidden folder never exists without one.
void StagedFolder::start_cleaner() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    fail_errno("cannot start the export's cleaner");
  const Descriptor other_end(ends[0]);
  lifeline_.reset(ends[1]);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  cleaner_ = fork();
  if (cleaner_ == 0) {
    lifeline_.reset();
    bool was_moving = false;
    for (char byte = 0; read(other_end.get(), &byte, 1) == 1;) was_moving = true;
    undo(was_moving);
    _exit(0);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (cleaner_ < 0) fail_errno("cannot start the export's cleaner");
  setpgid(cleaner_, 0);  // A kill of our whole process group spares it.
}

void StagedFolder::end_cleaner() {
  lifeline_.reset();
  TEMP_FAILURE_RETRY(waitpid(cleaner_, nullptr, 0));
}

// Each export locks a destination that exists. So whoever gets the lock knows that a hidden folder
// in it was left by a power cut, or by a kill whose cleaner has not finished.
void StagedFolder::claim_destination() {
  lock_.reset(open(destination_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const bool is_locked = lock_ && flock(lock_.get(), LOCK_EX | LOCK_NB) == 0;
  // A rival that has the lock may be about to make its hidden folder. A script may hold it too.
  if (lock_ && !is_locked) std::this_thread::sleep_for(std::chrono::milliseconds(200));
  for (const std::string& name : unfinished_exports_in(destination_)) {
    if (!is_locked) refuse_second_export(destination_);
    // The lock does not reach other hosts. An export there finds all of its files gone at once.
    std::error_code ignored;
    fs::rename(destination_ / name, inside_, ignored);
    fs::remove_all(inside_, ignored);
  }
}

bool StagedFolder::try_staging_beside(mode_t mode) {
  if (mkdir(beside_.c_str(), mode) != 0) return false;
  // The folder being replaced may have been made private, or given to someone, on purpose.
  struct stat old {};
  if (stat(destination_.c_str(), &old) != 0) return true;
  if (chown(beside_.c_str(), old.st_uid, old.st_gid) == 0 &&
      chmod(beside_.c_str(), old.st_mode & 07777) == 0)
    return true;
  rmdir(beside_.c_str());
  return false;
}

void StagedFolder::publish() {
  if (is_inside_) return move_names_up();
  flush(beside_, destination_);
  if (::rename(beside_.c_str(), destination_.c_str()) != 0) {
    if (errno != ENOTEMPTY && errno != EEXIST)
      fail_errno("cannot create {}", destination_.string());
    fail(ENOTEMPTY, "{} is not empty any more, so nothing was exported", destination_.string());
  }
  for (const fs::path& folder : ancestors_) flush(folder, destination_);
}

void StagedFolder::move_names_up() {
  if (unfinished_exports_in(destination_).size() > 1) refuse_second_export(destination_);
  is_moving_ = true;
  send(lifeline_.get(), "m", 1, MSG_NOSIGNAL);
  for (const std::string& name : names_) {
    if (!move_without_replacing(inside_ / name, destination_ / name))
      fail_errno("cannot create {}", (destination_ / name).string());
  }
  rmdir(inside_.c_str());
  flush(destination_, destination_);
}

// While names move up, any name that the hidden folder lacks has been moved by us. If it lacks all
// names, the export is complete.
void StagedFolder::move_names_back() const {
  const Descriptor hidden(open(inside_.c_str(), O_PATH | O_CLOEXEC));
  const Descriptor shown(open(destination_.c_str(), O_PATH | O_CLOEXEC));
  const auto is_hidden = [&](const std::string& name) {
    return inode_at(hidden, name).has_value();
  };
  if (std::ranges::none_of(names_, is_hidden)) return;
  for (const std::string& name : names_) {
    if (!is_hidden(name)) {
      renameat(shown.get(), name.c_str(), hidden.get(), name.c_str());
    } else if (inode_at(hidden, name) == inode_at(shown, name)) {
      unlinkat(shown.get(), name.c_str(), 0);
    }
  }
}

// This must not allocate. The cleaner is forked while other threads run, so it may inherit the
// allocator's lock from one of them, and would wait for it forever.
void StagedFolder::undo(bool was_moving) const {
  if (was_moving) move_names_back();
  // A second call, after a kill in this one, must not take a removed name for one that moved up.
  ::rename(inside_.c_str(), discarded_.c_str());
  remove_all_at(AT_FDCWD, beside_.c_str());
  remove_all_at(AT_FDCWD, discarded_.c_str());
  // The folders that were made to hold it go too, if they are empty.
  for (const fs::path& made : std::span(ancestors_).first(ancestors_.size() - 1)) {
    if (rmdir(made.c_str()) != 0 && errno != ENOENT) break;
  }
}

}  // namespace stfs
