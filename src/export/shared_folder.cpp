#include "export/shared_folder.h"

#include <sys/stat.h>

#include <fstream>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/sha256.h"
#include "discover/file_name.h"
#include "io/local/names_in.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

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

// True too if either has gone meanwhile.
bool have_same_bytes(const fs::path& a, const fs::path& b) {
  std::ifstream first(a, std::ios::binary);
  std::ifstream second(b, std::ios::binary);
  using Chars = std::istreambuf_iterator<char>;
  return !first || !second || std::equal(Chars(first), Chars(), Chars(second), Chars());
}

}  // namespace

SharedFolder::SharedFolder(const fs::path& destination, mode_t mode, Share share,
                           std::string_view plan, std::span<const FileToWrite> files)
    : destination_(resolved_destination(destination)),
      hidden_(destination_ / export_parts_name),
      own_folder_(hidden_ / fmt::format("{}-{:08x}", share.number, std::random_device()())),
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
      if (name == export_parts_name || is_there(agreed)) continue;
      rmdir(hidden_.c_str());
      fail(ENOTEMPTY,
           "{} is not empty, and no export in parts is under way there; unless this export has "
           "finished already, name a new folder",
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

// Fails if the name is taken by a file of another size.
bool SharedFolder::is_at(const fs::path& folder, size_t file) const {
  const fs::path path = folder / files_[file].path;
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (!error && size != files_[file].content->size()) {
    fail(EEXIST, "{} is not the file that part {}of{} writes; remove it, and run that part again",
         path.string(), jobs_[file], share_.count);
  }
  return !error;
}

const fs::path& SharedFolder::first_place_of(size_t file) const {
  return is_numbered_shard(files_[file]) ? destination_ : held_;
}

std::vector<FileToWrite> SharedFolder::unwritten_files() const {
  std::vector<FileToWrite> own;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (jobs_[i] == share_.number && !is_at(first_place_of(i), i)) own.push_back(files_[i]);
  }
  return own;
}

// It succeeds too if another job has made the same move.
void SharedFolder::move(size_t file, const fs::path& from, const fs::path& to) const {
  const fs::path& path = files_[file].path;
  fs::path above = to;
  make_folder(above, mode_);
  for (const fs::path& step : path.parent_path()) make_folder(above /= step, mode_);
  if (move_without_replacing(from / path, to / path)) return flush(above, to / path);
  const int cause = errno;
  if (cause != EEXIST && cause != ENOENT) fail_errno("cannot create {}", (to / path).string());
  if (cause == EEXIST && !have_same_bytes(from / path, to / path))
    fail(EEXIST, "{} was written meanwhile; remove it, and run this part again",
         (to / path).string());
  if (is_at(to, file) || is_at(destination_, file)) return;
  fail(ENOENT, "{} is missing; run part {}of{} again", (destination_ / path).string(), jobs_[file],
       share_.count);
}

bool SharedFolder::publish() const {
  const auto is_finished = [&] { return !is_there(hidden_ / "plan"); };
  const auto mark_of = [&](uint64_t job) { return hidden_ / fmt::format("{}.done", job); };
  try {
    for (size_t i = 0; i < files_.size(); ++i) {
      if (jobs_[i] == share_.number && is_at(own_folder_, i))
        move(i, own_folder_, first_place_of(i));
    }
    make_folder(mark_of(share_.number), mode_);
    flush(hidden_, destination_);
    uint64_t done = 0;
    while (done < share_.count && is_there(mark_of(done))) ++done;
    if (done == share_.count) finish();
  } catch (const Error&) {
    if (!is_finished()) throw;
  }
  std::error_code ignored;
  fs::remove_all(own_folder_, ignored);
  if (!is_finished()) return false;
  // Another job may have finished the export while this one was staging, and so making folders.
  fs::remove_all(hidden_, ignored);
  for (size_t i = 0; i < files_.size(); ++i) {
    if (!is_at(destination_, i))
      fail(ENOENT, "{} was removed meanwhile", (destination_ / files_[i].path).string());
  }
  return true;
}

void SharedFolder::finish() const {
  // The shards come first, so that nothing else appears if one of them is lost.
  for (const bool takes_shards : {true, false}) {
    for (size_t i = 0; i < files_.size(); ++i) {
      if (is_numbered_shard(files_[i]) == takes_shards) move(i, held_, destination_);
    }
  }
  flush(destination_.parent_path(), destination_);
  // One rename ends the export, so that no job can find it half removed.
  const fs::path finished = destination_ / fmt::format("{}-finished", export_parts_name);
  std::error_code ignored;
  fs::rename(hidden_, finished, ignored);
  fs::remove_all(finished, ignored);
}

}  // namespace stfs
