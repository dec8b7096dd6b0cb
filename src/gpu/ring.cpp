#include "gpu/ring.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "runtime/parallel.h"

namespace stfs::gpu {
namespace {

// The size is sealed: the worker may run as another user, and could otherwise truncate the ring.
Descriptor make_memory(size_t size) {
  Descriptor memory(memfd_create("safetensors-fs ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    fail_errno("cannot make a ring of {} bytes", size);
  }
  return memory;
}

}  // namespace

size_t Ring::usual_slot_count() {
  return 2 * std::max<size_t>(useful_cores(), 2);
}

Ring::Ring(size_t slot_count) : Ring(make_memory(slot_count * slot_size)) {}

Ring::Ring(Descriptor memory) : memory_(std::move(memory)) {
  struct stat status {};
  if (fstat(descriptor(), &status) != 0) fail_errno("cannot examine the ring");
  const size_t size = status.st_size;
  void* address =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor(), 0);
  if (address == MAP_FAILED) fail_errno("cannot map a ring of {} bytes", size);
  bytes_ = {static_cast<std::byte*>(address), size};
}

Ring::~Ring() {
  munmap(bytes_.data(), bytes_.size());
}

}  // namespace stfs::gpu
