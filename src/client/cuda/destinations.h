// What the driver knows of the memory that targets point to.
#pragma once

#include <map>
#include <vector>

#include "client/safetensors_fs.h"
#include "gpu/cuda/resources.h"

namespace stfs::client {

// Allocators such as PyTorch's pack many tensors into one of these.
struct Allocation {
  CUdeviceptr base;
  size_t size;
  CUcontext context;
  gpu::Device device;
  bool is_exportable;
};

// A target that is not empty.
struct Destination : stfs_target {
  size_t index;
  const Allocation* allocation;
};

class Destinations {
 public:
  // Fails with EFAULT for a pointer that is not to device memory, and with EOVERFLOW for a target
  // that passes the end of its allocation.
  explicit Destinations(std::span<const stfs_target> targets);

  // Each list keeps the order of the targets.
  const std::map<CUcontext, std::vector<Destination>>& by_context() const { return by_context_; }

 private:
  const Allocation& allocation_of(const stfs_target& target);
  Allocation ask_driver(CUdeviceptr address);

  std::map<int, gpu::PrimaryContext> primary_contexts_;  // For memory that belongs to no context.
  std::map<CUdeviceptr, Allocation, std::greater<>> allocations_;
  std::map<CUcontext, std::vector<Destination>> by_context_;
};

}  // namespace stfs::client
