#include "io/remote/block_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <thread>

#include "base/checked.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/hash_index.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t segment_size = 1 * MiB;
constexpr uint64_t page_size = 4 * KiB;  // The checksums take one page.
constexpr const char* usage_name = "usage";

using Checksums = std::array<uint64_t, segment_size / BlockCache::block_size>;

std::string segment_name(const std::string& key, uint64_t offset) {
  return fmt::format("{}-{}", key, offset / segment_size);
}

uint64_t checksum_of(const std::string& key, uint64_t offset, Bytes block) {
  return stable_hash(text_of(block), stable_hash(key, offset));
}

// Cuts a range where it crosses a multiple of `unit`.
template <class Span, class Visit>
void for_each_piece(uint64_t offset, Span bytes, uint64_t unit, Visit visit) {
  while (!bytes.empty()) {
    const size_t length = std::min<uint64_t>(bytes.size(), unit - offset % unit);
    visit(offset, bytes.first(length));
    offset += length;
    bytes = bytes.subspan(length);
  }
}

bool write_at(int fd, Bytes bytes, uint64_t offset) {
  return pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

// A process that was stopped with the lock must not hold up the others.
bool lock_briefly(int fd) {
  for (int tries = 0; tries < 500; ++tries) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return false;
}

// The total is stored with its complement, so that a torn write is noticed.
std::optional<uint64_t> read_total(int usage) {
  std::array<uint64_t, 2> total{};
  const bool is_known =
      pread(usage, total.data(), sizeof total, 0) == sizeof total && total[0] == ~total[1];
  return is_known ? std::optional(total[0]) : std::nullopt;
}

bool write_total(int usage, uint64_t bytes) {
  const std::array<uint64_t, 2> total{bytes, ~bytes};
  return write_at(usage, std::as_bytes(std::span(total)), 0);
}

// Returns false if the folder cannot be listed.
bool for_each_segment(int folder, FunctionRef<void(const char*, const struct stat&)> visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(
      fdopendir(openat(folder, ".", O_RDONLY | O_CLOEXEC)), closedir);
  if (!listing) return false;
  while (const dirent* entry = readdir(listing.get())) {
    struct stat status {};
    if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode) && entry->d_name != std::string_view(usage_name))
      visit(entry->d_name, status);
  }
  return true;
}

void make_private_folders(const fs::path& path) {
  if (access(path.c_str(), F_OK) != 0 && path.has_relative_path())
    make_private_folders(path.parent_path());
  mkdir(path.c_str(), 0700);
}

// The folder must be ours alone: another writer could choose our bytes, and another reader would
// see private models.
Descriptor open_own_folder(const fs::path& path) {
  make_private_folders(path);
  Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!folder || fstat(folder.get(), &status) != 0)
    fail_errno("cannot use the cache {}", path.string());
  if (status.st_uid != geteuid() ||
      ((status.st_mode & 077) != 0 && fchmod(folder.get(), 0700) != 0))
    fail(EACCES, "the cache {} is another user's; choose another cache_dir=", path.string());
  return folder;
}

}  // namespace

std::shared_ptr<BlockCache> BlockCache::open(const CacheOptions& options) {
  if (options.size == 0) return nullptr;
  const fs::path caches = environment("XDG_CACHE_HOME");
  const fs::path usual =
      (caches.is_absolute() ? caches : fs::path(home_folder()) / ".cache") / "safetensors-fs";
  try {
    const fs::path folder = options.folder.empty() ? usual : fs::absolute(options.folder);
    auto cache = std::make_shared<BlockCache>(open_own_folder(folder / "blocks-1"), options.size);
    // The limit may be lower than that of the last process.
    if (const Descriptor usage = cache->lock_usage()) cache->reserve(usage.get(), 0);
    return cache;
  } catch (const Error&) {
    if (options.folder.empty()) return nullptr;
    throw;
  }
}

std::vector<bool> BlockCache::read(const std::string& key, uint64_t offset,
                                   MutableBytes out) const {
  std::vector<bool> is_present;
  for_each_piece(offset, out, segment_size, [&](uint64_t start, MutableBytes piece) {
    const Descriptor file(
        openat(folder_.get(), segment_name(key, start).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    Checksums checksums{};
    ssize_t count = 0;
    if (file && pread(file.get(), checksums.data(), sizeof checksums, 0) > 0) {
      count = pread(file.get(), piece.data(), piece.size(),
                    static_cast<off_t>(page_size + start % segment_size));
      futimens(file.get(), nullptr);
    }
    for_each_piece(start, piece, block_size, [&](uint64_t at, Bytes block) {
      is_present.push_back(static_cast<ssize_t>(at - start + block.size()) <= count &&
                           checksums[at % segment_size / block_size] ==
                               checksum_of(key, at, block));
    });
  });
  return is_present;
}

void BlockCache::write(const std::string& key, uint64_t offset, Bytes bytes) {
  for_each_piece(offset, bytes, segment_size,
                 [&](uint64_t start, Bytes piece) { write_segment(key, start, piece); });
}

// Without the lock the blocks are removed all the same, since a total that is too high is harmless.
void BlockCache::remove(const std::string& key) {
  const std::lock_guard lock(writing_);
  const Descriptor usage = lock_usage();
  const std::string prefix = key + '-';
  uint64_t left = 0;
  const bool is_listed =
      for_each_segment(folder_.get(), [&](const char* name, const struct stat& status) {
        if (!std::string_view(name).starts_with(prefix) || unlinkat(folder_.get(), name, 0) != 0)
          left += round_up(status.st_size, page_size);
      });
  if (usage && is_listed) write_total(usage.get(), left);
}

// The file that holds the total, locked against other processes. It is not open if that fails.
Descriptor BlockCache::lock_usage() const {
  Descriptor usage(openat(folder_.get(), usage_name, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  return usage && lock_briefly(usage.get()) ? std::move(usage) : Descriptor();
}

void BlockCache::write_segment(const std::string& key, uint64_t offset, Bytes bytes) {
  std::vector<uint64_t> checksums;
  for_each_piece(offset, bytes, block_size, [&](uint64_t at, Bytes block) {
    checksums.push_back(checksum_of(key, at, block));
  });
  const std::string name = segment_name(key, offset);
  const uint64_t inside = offset % segment_size;
  const uint64_t size = round_up(page_size + inside + bytes.size(), page_size);

  const std::lock_guard lock(writing_);
  const Descriptor usage = lock_usage();
  if (!usage) return;
  const auto growth = [&] {
    struct stat status {};
    fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
    return size - std::min(size, round_up(status.st_size, page_size));
  };
  // Making room may remove this very file, which then needs more.
  for (uint64_t reserved = 0, needed = growth(); needed > reserved; needed = growth()) {
    if (!reserve(usage.get(), needed)) return;
    reserved = needed;
  }
  const Descriptor file(
      openat(folder_.get(), name.c_str(), O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600));
  if (file && write_at(file.get(), bytes, page_size + inside))
    write_at(file.get(), std::as_bytes(std::span(checksums)),
             inside / block_size * sizeof(uint64_t));
}

// The total is counted up before each write, so a kill can only leave it too high.
bool BlockCache::reserve(int usage, uint64_t bytes) const {
  const uint64_t room = limit_ - std::min(limit_, 2 * page_size);
  if (bytes > room) return false;
  uint64_t total = read_total(usage).value_or(UINT64_MAX);
  if (total > room - bytes) total = shrink_to(std::min(room - bytes, room / 10 * 9));
  return total <= room - bytes && write_total(usage, total + bytes);
}

// Returns what is left.
uint64_t BlockCache::shrink_to(uint64_t bytes) const {
  std::vector<std::tuple<time_t, long, uint64_t, std::string>> files;
  uint64_t total = 0;
  const bool is_listed =
      for_each_segment(folder_.get(), [&](const char* name, const struct stat& status) {
        const uint64_t size = round_up(status.st_size, page_size);
        files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, size, name);
        total += size;
      });
  if (!is_listed) return max_size;
  std::ranges::sort(files);
  for (const auto& [seconds, nanoseconds, size, name] : files) {
    if (total > bytes && unlinkat(folder_.get(), name.c_str(), 0) == 0) total -= size;
  }
  return total;
}

}  // namespace stfs
