#include "client/folder.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <thread>

#include "gpu/failure.h"

namespace stfs::client {

void Folder::ask(const std::string& path, unsigned command, stfs_head& head,
                 ShouldStop should_stop) const {
  head.version = STFS_IOCTL_VERSION;
  do {
    if (should_stop()) fail(EINTR, "cancelled");
    if (head.error == EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ioctl(path, command, head);
  } while (head.error == EINTR || head.error == EAGAIN);
  if (head.error != 0) throw gpu::Failure(head);
}

stfs_info Folder::describe(const std::string& path) const {
  stfs_info info{};
  ask(path, STFS_IOC_INFO, info.head, [] { return false; });
  return info;
}

// It holds no descriptor, since a model can have more tensors than a process may open files.
class MountedFolder::File final : public Content {
 public:
  File(const MountedFolder& folder, std::string path, uint64_t size)
      : folder_(folder), path_(std::move(path)), size_(size) {}

  uint64_t size() const override { return size_; }

  // A direct read is the fastest, and leaves no second copy of the model in the page cache.
  void read(uint64_t offset, MutableBytes out) const override {
    const Descriptor fd = folder_.open_file(path_, O_DIRECT);
    while (!out.empty()) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(pread(fd.get(), out.data(), out.size(), static_cast<off_t>(offset)));
      if (count < 0) fail_errno("cannot read {}", folder_.full_path(path_));
      if (count == 0) fail(EIO, "cannot read {}: it ends early", folder_.full_path(path_));
      offset += count;
      out = out.subspan(count);
    }
  }

 private:
  const MountedFolder& folder_;
  std::string path_;
  uint64_t size_;
};

MountedFolder::MountedFolder(std::string path) : path_(std::move(path)) {
  fd_.reset(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!fd_) fail_errno("cannot open {}", path_);
}

ContentPtr MountedFolder::open(const std::string& path, uint64_t size) const {
  return std::make_shared<File>(*this, path, size);
}

void MountedFolder::ioctl(const std::string& path, unsigned command, stfs_head& head) const {
  const Descriptor file = path.empty() ? Descriptor() : open_file(path, 0);
  if (::ioctl(file ? file.get() : fd_.get(), command, &head) == 0 || errno == head.error) return;
  if (errno == ENOTTY) fail(ENOTTY, "{} is not in a safetensors-fs mount", full_path(path));
  fail_errno("{} does not answer", full_path(path));
}

Descriptor MountedFolder::open_file(const std::string& path, int flags) const {
  Descriptor fd(openat(fd_.get(), path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (!fd) fail_errno("cannot open {}", full_path(path));
  return fd;
}

std::string MountedFolder::full_path(const std::string& path) const {
  return path.empty() ? path_ : path_ + "/" + path;
}

}  // namespace stfs::client
