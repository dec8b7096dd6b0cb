#include "io/local/local_source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "io/local/download_records.h"
#include "io/local/permissions.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// Linux allows a process 65,530 mappings by default, and threads and the heap need some. A folder
// of loose tensors can have more files than that; the later ones are read with pread.
constexpr int most_mappings = 30'000;
std::atomic<int> mapping_count = 0;

// On these filesystems a page fault can stall or fail at any time, and fetches in steps that
// are too small.
bool is_network_filesystem(int fd) {
  struct statfs status {};
  if (fstatfs(fd, &status) != 0) return true;
  switch (static_cast<uint32_t>(status.f_type)) {
    case 0x65735546:  // FUSE, virtiofs
    case 0x00006969:  // NFS
    case 0x0000517B:  // SMB
    case 0xFE534D42:  // SMB2
    case 0xFF534D42:  // CIFS
    case 0x00C36400:  // Ceph
    case 0x01021997:  // 9p
    case 0x5346414F:  // OpenAFS
    case 0x6B414653:  // kAFS
    case 0x0BD00BD0:  // Lustre
    case 0x47504653:  // GPFS
    case 0x19830326:  // BeeGFS
      return true;
    default: return false;
  }
}

// Asking the descriptor leaves no moment in which a symlink could be pointed elsewhere.
std::string real_path_of(int fd, const std::string& path) {
  std::error_code error;
  fs::path real = fs::read_symlink(fmt::format("/proc/self/fd/{}", fd), error);
  if (error) real = fs::canonical(path, error);
  return error ? path : real.string();
}

}  // namespace

LocalSource::LocalSource(std::string absolute_path, IoMode mode)
    : Source(std::move(absolute_path)) {
  // O_NONBLOCK, because opening a named pipe would otherwise wait for a writer.
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
  fd_.reset(open(path().c_str(), flags));
  // Our programs raise the limit as they start. A library does so only when a model needs it.
  if (!fd_ && errno == EMFILE) {
    raise_descriptor_limit();
    fd_.reset(open(path().c_str(), flags));
  }
  if (!fd_) fail_errno("cannot open {}", path());
  if (fstat(fd_.get(), &status_) != 0) fail_errno("cannot examine {}", path());
  if (!S_ISREG(status_.st_mode)) {
    fail(EINVAL, "{} is not a regular file; save the model to a file and use that", path());
  }
  real_path_ = real_path_of(fd_.get(), path());
  is_public_ = everyone_can_read(fd_.get(), status_) && everyone_can_reach(path()) &&
               (real_path_ == path() || everyone_can_reach(real_path_));
  is_on_network_ = is_network_filesystem(fd_.get());
  map(mode);
}

LocalSource::~LocalSource() {
  prefetcher_.cancel();
  if (mapping_ == nullptr) return;
  munmap(mapping_, size());
  --mapping_count;
}

void LocalSource::map(IoMode mode) {
  if (size() == 0 || mode == IoMode::pread) return;
  if (mode == IoMode::automatic && (is_on_network_ || mapping_count >= most_mappings)) return;
  void* address = mmap(nullptr, size(), PROT_READ, MAP_SHARED, fd_.get(), 0);
  if (address != MAP_FAILED) {
    mapping_ = static_cast<std::byte*>(address);
    ++mapping_count;
  } else if (mode == IoMode::mmap) {
    fail_errno("cannot map {} (io=pread would read it without)", path());
  }
}

void LocalSource::fetch(uint64_t offset, MutableBytes out) const {
  while (!out.empty()) {
    const ssize_t count = pread(fd_.get(), out.data(), out.size(), static_cast<off_t>(offset));
    if (count > 0) {
      offset += count;
      out = out.subspan(count);
    } else if (count == 0) {
      verify();
      fail(EIO, "cannot read {}: it ends early", path());
    } else if (errno != EINTR) {
      fail_errno("cannot read {}", path());
    }
  }
}

// Page faults read ahead in large pages, where WILLNEED would take small ones and cost a fast
// disk a third of its speed. But faults wait for the disk, so another thread takes the faults
// for the reader.
void LocalSource::prefetch(uint64_t offset, uint64_t length) const {
  if (mapping_ != nullptr) {
    // A single fault fetches this much, so handing it to the other thread costs more than it saves.
    if (length <= 64 * KiB) return;
    static const uint64_t page_size = sysconf(_SC_PAGESIZE);
    const uint64_t start = offset / page_size * page_size;
    try {
      prefetcher_.submit(
          [=, this] { madvise(mapping_ + start, offset + length - start, MADV_POPULATE_READ); });
    } catch (const std::exception&) {
      // It was only a hint.
    }
    return;
  }
  // The kernel cuts each piece of advice to the device's read-ahead, which is at least this.
  constexpr uint64_t piece = 128 * KiB;
  for (uint64_t done = 0; done < length; done += piece) {
    posix_fadvise(fd_.get(), static_cast<off_t>(offset + done),
                  static_cast<off_t>(std::min(piece, length - done)), POSIX_FADV_WILLNEED);
  }
}

bool LocalSource::copy_to(int fd, uint64_t at, uint64_t offset, uint64_t length) const {
  auto from = static_cast<off_t>(offset), to = static_cast<off_t>(at);
  while (length > 0) {
    const ssize_t count = copy_file_range(fd_.get(), &from, fd, &to, length, 0);
    if (count <= 0) return false;
    length -= count;
  }
  verify();
  return true;
}

std::string LocalSource::published_sha256() const {
  return recorded_sha256(path(), modified());
}

void LocalSource::verify() const {
  if (!changed_) {
    struct stat now {};
    if (fstat(fd_.get(), &now) != 0) fail_errno("cannot examine {}", path());
    // Not the change time: renaming, linking and deleting all move that.
    if (now.st_size == status_.st_size && now.st_mtim.tv_sec == status_.st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == status_.st_mtim.tv_nsec) {
      return;
    }
    changed_ = true;
  }
  fail(EIO, "{} changed after it was opened; mount it again to read its tensors", path());
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace stfs
