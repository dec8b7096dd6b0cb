#include "io/local/local_folder.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/scratch.h"
#include "base/text.h"
#include "io/local/local_source.h"
#include "io/local/names_in.h"
#include "io/local/permissions.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// Root can read anything, so whoever owns a model could plant a link to a stranger's file in it,
// and be shown that file by a mount with `uid=` or `umask=`.
void refuse_planted_link(const LocalSource& source, const std::string& folder) {
  if (geteuid() != 0 || source.is_public() || !source.is_linked()) return;
  for (fs::path step = source.path();
       step.native().size() >= folder.size() && step.has_relative_path();
       step = step.parent_path()) {
    struct stat status {};
    if (lstat(step.c_str(), &status) != 0) fail_errno("cannot examine {}", step.string());
    if (status.st_uid == 0 || status.st_uid == source.owner()) continue;
    fail(EACCES,
         "{} leads to another user's private file, and root does not follow such a link; mount "
         "without root, or copy the file into the model",
         source.path());
  }
}

// Whoever is shown a user's private weights may be shown that user's other files,
// and nobody else's.
bool stands_in_for(uid_t owner, const Source* weights) {
  const auto* local = dynamic_cast<const LocalSource*>(weights);
  return local != nullptr && !local->is_public() && local->owner() == owner;
}

// The CACHE/models--ORG--NAME that has this path among its snapshots, or an empty path.
fs::path hub_repository_of(fs::path path) {
  for (; path.has_relative_path(); path = path.parent_path()) {
    if (path.filename() == "snapshots" &&
        path.parent_path().filename().native().starts_with("models--")) {
      return path.parent_path();
    }
  }
  return {};
}

// Root can open anything, so it follows a side file's symlink only to where such weights keep
// their own data. huggingface_hub has two such places: the repository's blobs, and CACHE/blobs/XX
// for large files.
bool leads_beside(const Source& file, const Source& weights) {
  const fs::path home = fs::path(file.real_path()).parent_path();
  if (weights.real_path() == weights.path()) return false;
  if (home == fs::path(weights.real_path()).parent_path()) return true;
  const fs::path repository = hub_repository_of(weights.path());
  return !repository.empty() && repository == hub_repository_of(file.path()) &&
         (home == repository / "blobs" || home.parent_path() == repository.parent_path() / "blobs");
}

}  // namespace

std::vector<Folder::Item> LocalFolder::list(size_t most) const {
  std::error_code error;
  const std::vector<std::string> names = names_in(path(), error, most);
  if (error) fail(error.value(), "{}", error.message());
  std::vector<Item> items;
  items.reserve(names.size());
  for (const std::string& name : names) items.push_back(examine(name));
  return items;
}

Folder::Item LocalFolder::examine(std::string_view name) const {
  const std::string place = path_of(name);
  struct stat status {};
  bool is_known = lstat(place.c_str(), &status) == 0;
  const bool is_link = is_known && S_ISLNK(status.st_mode);
  if (is_link) is_known = stat(place.c_str(), &status) == 0;
  if (!is_known) {
    const Kind kind = errno == ENOENT || errno == ENOTDIR ? Kind::missing : Kind::other;
    return {std::string(name), kind, is_link};
  }
  const Kind kind = S_ISREG(status.st_mode)   ? Kind::file
                    : S_ISDIR(status.st_mode) ? Kind::folder
                                              : Kind::other;
  return {std::string(name),
          kind,
          is_link,
          static_cast<uint64_t>(status.st_size),
          std::pair(status.st_dev, status.st_ino),
          S_ISCHR(status.st_mode) && status.st_rdev == 0};
}

Folder::Attributes LocalFolder::attributes(std::string_view name) const {
  const std::string place = path_of(name);
  const Scratch buffer(std::max(XATTR_LIST_MAX, XATTR_SIZE_MAX));
  char* const text = reinterpret_cast<char*>(buffer.data());
  const std::string keys(text,
                         std::max<ssize_t>(listxattr(place.c_str(), text, XATTR_LIST_MAX), 0));
  Attributes found;
  for (const std::string_view key : split(keys, '\0')) {
    if (!key.starts_with("user.") && !key.starts_with("trusted.overlay.")) continue;
    const ssize_t size = getxattr(place.c_str(), std::string(key).c_str(), text, XATTR_SIZE_MAX);
    if (size >= 0) found.emplace(key, std::string(text, size));
  }
  return found;
}

FolderPtr LocalFolder::subfolder(std::string_view name) const {
  return std::make_shared<LocalFolder>(path_of(name), io_);
}

bool LocalFolder::is_shareable(std::span<const Source* const> weights) const {
  std::error_code error;
  const fs::path real = fs::canonical(path(), error);
  const Descriptor fd(::open(real.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status {};
  if (!fd || fstat(fd.get(), &status) != 0) return false;
  if (everyone_can_read(fd.get(), status) && everyone_can_reach(real / ".")) return true;
  if (geteuid() == 0 && real != path()) return false;
  return std::ranges::any_of(
      weights, [&](const Source* each) { return stands_in_for(status.st_uid, each); });
}

SourcePtr LocalFolder::open(std::string_view name) const {
  auto source = std::make_unique<LocalSource>(path_of(name), io_);
  refuse_planted_link(*source, path());
  return source;
}

SourcePtr LocalFolder::open_if_shareable(std::string_view name,
                                         std::span<const Source* const> weights) const {
  // Checked before opening, because merely opening a device can set it off.
  if (kind_of(name) != Kind::file) return nullptr;
  std::unique_ptr<LocalSource> file;
  try {
    file = std::make_unique<LocalSource>(path_of(name), IoMode::pread);
  } catch (const Error& error) {
    if (error.code() == EACCES) return nullptr;
    throw;
  }
  const bool may_be_shown =
      file->is_public() || std::ranges::any_of(weights, [&](const Source* each) {
        return stands_in_for(file->owner(), each) &&
               (geteuid() != 0 || !file->is_linked() || leads_beside(*file, *each));
      });
  return may_be_shown ? std::move(file) : nullptr;
}

}  // namespace stfs
