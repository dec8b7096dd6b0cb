#include "export/shared_folder.h"

#include <sys/stat.h>

#include <numeric>
#include <random>

#include "base/error.h"
#include "base/sha256.h"
#include "discover/file_name.h"
#include "io/local/names_in.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view parts_name = ".export-parts";

bool is_numbered_shard(const FileToWrite& file) {
  const std::optional<FileName> name = classify(file.path.filename().native(), "");
  return name && name->numbering && !name->is_index;
}

void make_folder(const fs::path& path, mode_t mode) {
  if (mkdir(path.c_str(), mode) != 0 && errno != EEXIST)
    fail_errno("cannot create {}", path.string());
}

bool is_there(const fs::path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) return true;
  if (errno != ENOENT && errno != ESTALE) fail_errno("cannot examine {}", path.string());
  return false;
}

}  // namespace

SharedFolder::SharedFolder(const fs::path& destination, mode_t mode, Share share,
                           std::string_view plan, std::span<const FileToWrite> files)
    : destination_(resolved_destination(destination)),
      hidden_(destination_ / parts_name),
      mode_(mode),
      share_(share),
      files_(files.begin(), files.end()),
      jobs_(files.size()) {
  std::ranges::stable_sort(
      files_, {}, [](const FileToWrite& file) { return publishing_order(file.path.filename()); });
  // The largest shard goes to the job that has least, so that all end at about the same time.
  std::vector<size_t> by_size(files_.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), [&](size_t i) {
    return std::pair(is_numbered_shard(files_[i]), files_[i].content->size());
  });
  std::vector<uint64_t> loads(share.count);
  for (const size_t i : by_size) {
    jobs_[i] = std::ranges::min_element(loads) - loads.begin();
    loads[jobs_[i]] += files_[i].content->size();
  }
  agree_on(plan);
}

// The plan is a folder whose one name is a hash, so that a rename makes it whole or fails.
void SharedFolder::agree_on(std::string_view plan) const {
  Sha256 hash;
  hash.add(bytes_of(fmt::format("{} {}", share_.count, plan)));
  for (const FileToWrite& file : files_)
    hash.add(bytes_of(fmt::format("\n{} {}", file.path.string(), file.content->size())));
  const std::string digest = hash.finish_hex();
  const fs::path agreed = hidden_ / "plan";

  // No job puts anything else into the folder before there is a plan.
  const auto require_only_parts = [&] {
    std::error_code error;
    for (const std::string& name : names_in(destination_, error, 2)) {
      if (name == parts_name || is_there(agreed)) continue;
      rmdir(hidden_.c_str());
      fail(ENOTEMPTY,
           "{} is not empty, and no export in parts is under way there; name a new folder",
           destination_.string());
    }
  };
  require_only_parts();
  std::error_code shows_below;
  fs::create_directories(destination_.parent_path(), shows_below);
  make_folder(destination_, mode_);
  make_folder(hidden_, mode_);
  require_only_parts();
  const fs::path proposal = hidden_ / fmt::format("plan-{:08x}", std::random_device()());
  make_folder(proposal, mode_);
  make_folder(proposal / digest, mode_);
  if (::rename(proposal.c_str(), agreed.c_str()) != 0) {
    if (errno != EEXIST && errno != ENOTEMPTY) fail_errno("cannot create {}", agreed.string());
    fs::remove_all(proposal, shows_below);
  }
  if (is_there(agreed / digest)) return;
  fail(EINVAL,
       "{} was begun with other options, another number of parts, or a source that has changed "
       "since; give every part the same, or remove the folder",
       destination_.string());
}

std::vector<FileToWrite> SharedFolder::own_files() const {
  std::vector<FileToWrite> own;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (jobs_[i] == share_.number) own.push_back(files_[i]);
  }
  return own;
}

bool SharedFolder::is_written(uint64_t job) const {
  return is_there(folder_of(job));
}

// Another job may be moving the same file, or may have finished and removed the hidden folder.
void SharedFolder::move_up(size_t file) const {
  const fs::path from = folder_of(jobs_[file]) / files_[file].path;
  const fs::path to = destination_ / files_[file].path;
  fs::path above = destination_;
  for (const fs::path& step : files_[file].path.parent_path()) make_folder(above /= step, mode_);
  if (!move_without_replacing(from, to)) {
    const int cause = errno;
    std::error_code ignored;
    const bool is_moved = fs::equivalent(from, to, ignored) || !is_there(from);
    if (!is_moved || fs::file_size(to, ignored) != files_[file].content->size()) {
      errno = cause;
      fail_errno("cannot create {}", to.string());
    }
  }
  flush(above, to);
}

bool SharedFolder::publish() const {
  for (size_t i = 0; i < files_.size(); ++i) {
    if (jobs_[i] == share_.number && is_numbered_shard(files_[i])) move_up(i);
  }
  for (uint64_t job = 0; job < share_.count; ++job) {
    if (!is_written(job)) return !is_there(hidden_ / "plan");
  }
  for (size_t i = 0; i < files_.size(); ++i) move_up(i);
  flush(destination_.parent_path(), destination_);
  // One rename ends the export, so that no job can find it half removed.
  const fs::path finished = destination_ / fmt::format("{}-finished", parts_name);
  std::error_code ignored;
  fs::rename(hidden_, finished, ignored);
  fs::remove_all(finished, ignored);
  return true;
}

}  // namespace stfs
