#include "io/local/local_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "io/local/local_source.h"
#include "io/local/names_in.h"
#include "io/local/permissions.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

Folder::Kind kind_for(fs::file_type type) {
  switch (type) {
    case fs::file_type::not_found: return Folder::Kind::missing;
    case fs::file_type::regular: return Folder::Kind::file;
    case fs::file_type::directory: return Folder::Kind::folder;
    default: return Folder::Kind::other;
  }
}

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

// Whoever is shown a user's private weights may be shown that user's private `file` too. Root can
// open anything, so it follows a symlink only to where the weights' own symlinks lead.
bool may_come_along(const LocalSource& file, const LocalSource& weights) {
  if (weights.is_public() || weights.owner() != file.owner()) return false;
  if (geteuid() != 0 || !file.is_linked()) return true;
  return weights.is_linked() &&
         fs::path(weights.real_path()).parent_path() == fs::path(file.real_path()).parent_path();
}

}  // namespace

std::vector<Folder::Item> LocalFolder::list() const {
  std::error_code error;
  std::vector<std::string> names = names_in(path(), error);
  if (error) fail(error.value(), "{}", error.message());
  std::vector<Item> items;
  for (std::string& name : names) {
    const fs::file_type type = fs::symlink_status(path_of(name), error).type();
    const bool is_link = type == fs::file_type::symlink;
    const Kind kind = is_link ? kind_of(name) : kind_for(type);
    items.push_back({std::move(name), kind, is_link});
  }
  return items;
}

Folder::Kind LocalFolder::kind_of(std::string_view name) const {
  std::error_code unknown;
  return kind_for(fs::status(path_of(name), unknown).type());
}

FolderPtr LocalFolder::subfolder(std::string_view name) const {
  return std::make_shared<LocalFolder>(path_of(name), io_);
}

bool LocalFolder::is_public() const {
  std::error_code error;
  const fs::path real = fs::canonical(path(), error);
  const Descriptor fd(::open(real.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status {};
  return fd && fstat(fd.get(), &status) == 0 && everyone_can_read(fd.get(), status) &&
         everyone_can_reach(real);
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
  const bool is_shareable =
      file->is_public() || std::ranges::any_of(weights, [&](const Source* each) {
        const auto* local = dynamic_cast<const LocalSource*>(each);
        return local != nullptr && may_come_along(*file, *local);
      });
  return is_shareable ? std::move(file) : nullptr;
}

}  // namespace stfs
