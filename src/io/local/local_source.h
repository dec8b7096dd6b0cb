// A Source that is a file of this machine. It holds the descriptor, and notices a change by the
// file's size and modification time.
#pragma once

#include <sys/stat.h>

#include <atomic>

#include "base/descriptor.h"
#include "io/source.h"
#include "runtime/thread_pool.h"

namespace stfs {

class LocalSource final : public Source {
 public:
  // `absolute_path` names a regular file.
  LocalSource(std::string absolute_path, IoMode mode);
  ~LocalSource() override;

  uid_t owner() const { return status_.st_uid; }
  bool is_linked() const { return real_path_ != path(); }

  const std::string& real_path() const override { return real_path_; }
  timespec modified() const override { return status_.st_mtim; }
  // By its permissions, and those of the folders above it.
  bool is_public() const override { return is_public_; }
  std::string published_sha256() const override;
  bool copy_to(int fd, uint64_t at, uint64_t offset, uint64_t length) const override;
  void verify() const override;

  uint64_t size() const override { return status_.st_size; }
  const std::byte* mapping() const override { return mapping_; }
  void prefetch(uint64_t offset, uint64_t length) const override;

 private:
  void fetch(uint64_t offset, MutableBytes out) const override;
  void map(IoMode mode);

  std::string real_path_;
  Descriptor fd_;
  struct stat status_ {};
  bool is_public_ = false;
  bool is_on_network_ = false;
  std::byte* mapping_ = nullptr;
  mutable std::atomic<bool> changed_ = false;
  mutable Jobs prefetcher_{ThreadPool::blocking, 1};
};

// Lets this process hold as many descriptors as it is allowed: a model needs one for each shard.
void raise_descriptor_limit();

}  // namespace stfs
