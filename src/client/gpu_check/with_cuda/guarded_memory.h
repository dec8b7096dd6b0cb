// Device memory for gpu-check to copy into, of each kind that programs use. An allocation has a
// place for each file, and guard bytes around every place, so that a stray write shows.
#pragma once

#include <memory>

#include "client/gpu_check/sample.h"
#include "client/safetensors_fs.h"
#include "gpu/cuda/driver.h"
#include "gpu/cuda/resources.h"

namespace stfs::gpu_check {

// Device memory as PyTorch makes it under expandable_segments:True: one range of addresses, into
// which separate pieces are mapped side by side.
class ExpandableMemory {
 public:
  static bool is_supported(const gpu::Device& device);

  ExpandableMemory(const gpu::Device& device, size_t size);
  ExpandableMemory(const ExpandableMemory&) = delete;
  ExpandableMemory& operator=(const ExpandableMemory&) = delete;
  ~ExpandableMemory() { release(); }

  CUdeviceptr address() const { return address_; }

 private:
  void release() noexcept;

  CUdeviceptr address_ = 0;
  size_t piece_size_ = 0;
  size_t reserved_ = 0;
  size_t mapped_ = 0;
};

enum class MemoryKind { plain, managed, pooled, expandable };

class GuardedMemory {
 public:
  // Odd, so that the places have all kinds of alignment.
  static constexpr uint64_t guard_size = 1021;

  // Writing the guard bytes is only queued, as a kernel would be. So they overwrite a copy that
  // fails to wait for queued work.
  GuardedMemory(const gpu::Device& device, MemoryKind kind, std::span<const Expected> files);

  CUdeviceptr address() const { return expandable_ ? expandable_->address() : memory_->address(); }
  const std::vector<stfs_target>& targets() const { return targets_; }

  // Fails with EILSEQ, naming the first byte that is wrong.
  void verify() const;

 private:
  std::span<const Expected> files_;
  std::unique_ptr<gpu::DeviceMemory> memory_;
  std::unique_ptr<ExpandableMemory> expandable_;  // In place of `memory_`.
  std::vector<stfs_target> targets_;
};

}  // namespace stfs::gpu_check
