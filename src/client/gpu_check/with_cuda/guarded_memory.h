// An allocation with a place for each of some files, and guard bytes around every one.
#pragma once

#include <memory>

#include "client/gpu_check/sample.h"
#include "client/gpu_check/with_cuda/expandable_memory.h"
#include "client/safetensors_fs.h"
#include "gpu/cuda/resources.h"

namespace stfs::gpu_check {

enum class MemoryKind { plain, managed, pooled, expandable };

class GuardedMemory {
 public:
  // Odd, so that the places have all kinds of alignment.
  static constexpr uint64_t guard_size = 1021;

  // The guard bytes are only queued, as a kernel would be. They spoil a copy that does not wait.
  GuardedMemory(const gpu::Device& device, MemoryKind kind, std::span<const Expected> files);

  CUdeviceptr address() const { return expandable_ ? expandable_->address() : memory_->address(); }
  const std::vector<stfs_target>& targets() const { return targets_; }

  // Fails with EILSEQ, naming the first byte that is wrong.
  void verify() const;

 private:
  std::span<const Expected> files_;
  std::unique_ptr<gpu::DeviceMemory> memory_;
  std::unique_ptr<ExpandableMemory> expandable_;  // In its place.
  std::vector<stfs_target> targets_;
};

}  // namespace stfs::gpu_check
