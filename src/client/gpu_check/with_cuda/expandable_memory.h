// Device memory as PyTorch makes it under expandable_segments:True: one range of addresses, into
// which separate pieces are mapped side by side.
#pragma once

#include "gpu/cuda/device.h"

namespace stfs::gpu_check {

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

}  // namespace stfs::gpu_check
