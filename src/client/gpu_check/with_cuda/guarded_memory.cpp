#include "client/gpu_check/with_cuda/guarded_memory.h"

#include <algorithm>

namespace stfs::gpu_check {
namespace {

using gpu::driver;

constexpr unsigned char guard_value = 0xC3;

CUdeviceptr allocate(MemoryKind kind, size_t size) {
  CUdeviceptr address = 0;
  switch (kind) {
    case MemoryKind::managed:
      driver().allocate_managed(&address, size, CU_MEM_ATTACH_GLOBAL);
      break;
    case MemoryKind::pooled: driver().allocate_from_pool(&address, size, nullptr); break;
    default: driver().allocate(&address, size);
  }
  return address;
}

void compare(CUdeviceptr address, Bytes expected, std::string_view what) {
  constexpr uint64_t step = 16 * MiB;
  std::vector<std::byte> found;
  for (uint64_t done = 0; done < expected.size(); done += step) {
    found.resize(std::min(step, expected.size() - done));
    driver().copy_to_host(found.data(), address + done, found.size());
    if (std::memcmp(found.data(), &expected[done], found.size()) == 0) continue;
    const auto [is, should_be] = std::ranges::mismatch(found, expected.subspan(done));
    fail(EILSEQ, "byte {} of {} is {:#04x}, not {:#04x}", should_be - expected.begin(), what,
         std::to_integer<int>(*is), std::to_integer<int>(*should_be));
  }
}

}  // namespace

GuardedMemory::GuardedMemory(const gpu::Device& device, MemoryKind kind,
                             std::span<const Expected> files)
    : files_(files) {
  uint64_t size = guard_size;
  for (const Expected& file : files) {
    targets_.push_back({file.path.c_str(), size, file.bytes.size(), file.dtype});
    size += file.bytes.size() + guard_size;
  }
  if (kind == MemoryKind::expandable) {
    expandable_ = std::make_unique<ExpandableMemory>(device, size);
  } else {
    memory_ = std::make_unique<gpu::DeviceMemory>(allocate(kind, size), size);
  }
  for (stfs_target& target : targets_) target.address += address();
  driver().start_fill(address(), guard_value, size);
}

void GuardedMemory::verify() const {
  const std::vector guard(guard_size, std::byte{guard_value});
  compare(address(), guard, "the first guard");
  for (size_t i = 0; i < files_.size(); ++i) {
    compare(targets_[i].address, files_[i].bytes, files_[i].path);
    compare(targets_[i].address + targets_[i].size, guard, "the guard after " + files_[i].path);
  }
}

}  // namespace stfs::gpu_check
