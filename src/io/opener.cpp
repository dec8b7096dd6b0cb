#include "io/opener.h"

#include <fcntl.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "io/forwarding_folder.h"
#include "io/local/permissions.h"

namespace stfs {

class Opener::WatchedFolder final : public ForwardingFolder {
 public:
  WatchedFolder(FolderPtr folder, std::shared_ptr<Opener> opener)
      : ForwardingFolder(std::move(folder)), opener_(std::move(opener)) {}

  FolderPtr subfolder(std::string_view name) const override {
    return std::make_shared<WatchedFolder>(inner().subfolder(name), opener_);
  }

  std::vector<Item> list(size_t most) const override {
    if (!opener_->weights_) {
      opener_->record(is_shareable({}));
    } else if (!is_shareable(*opener_->weights_)) {
      fail(EACCES, "not every reader of this mount could list it");
    }
    return inner().list(most);
  }

  SourcePtr open(std::string_view name) const override {
    if (opener_->weights_) {
      SourcePtr source = open_if_shareable(name, *opener_->weights_);
      if (!source) fail(EACCES, "not every reader of this mount could read {}", path_of(name));
      return source;
    }
    try {
      SourcePtr source = inner().open(name);
      opener_->record(source->is_public());
      return source;
    } catch (const Error&) {
      opener_->record(is_name_public(name));
      throw;
    }
  }

 private:
  // Even a failure tells that a name is there, or that it is not.
  bool is_name_public(std::string_view name) const {
    std::filesystem::path above = std::filesystem::path(name).parent_path();
    while (!above.empty() && !has(above.native())) above = above.parent_path();
    return above.empty() ? is_shareable({}) : inner().subfolder(above.native())->is_shareable({});
  }

  std::shared_ptr<Opener> opener_;
};

Opener::Opener() {
  std::error_code was_removed;
  working_folder_ = std::filesystem::current_path(was_removed);
}

std::string Opener::anchored(const std::string& path) const {
  return weights_ ? (std::filesystem::path(working_folder_) / path).string() : path;
}

Location Opener::watch(Location location) {
  location.folder = std::make_shared<WatchedFolder>(std::move(location.folder), shared_from_this());
  if (!location.file) return location;
  if (weights_ && !location.file->is_remote())
    location.file = location.folder->open(after_last('/', location.file->path()));
  record(location.file->is_public());
  return location;
}

Descriptor Opener::open_stream(const std::string& path) {
  Descriptor file(open(anchored(path).c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) fail_errno("cannot open {}", path);
  struct stat status {};
  std::error_code has_no_path;
  const std::filesystem::path real = std::filesystem::canonical(anchored(path), has_no_path);
  record(!has_no_path && fstat(file.get(), &status) == 0 && everyone_can_read(file.get(), status) &&
         everyone_can_reach(real));
  return file;
}

void Opener::record(bool is_public) {
  if (!is_public) is_public_ = false;
}

}  // namespace stfs
