// The three ways from a mount to device memory, and the destinations that they write to.
// `Destinations` asks the driver about each target's memory, and groups the targets by context.
//
// Each route takes the destinations of one context, which is current and has no work queued on
// them. When a route returns or fails, all writing has stopped.
#pragma once

#include <map>
#include <vector>

#include "client/model_access.h"
#include "client/safetensors_fs.h"
#include "gpu/cuda/resources.h"

namespace stfs::client {

// What the driver knows of the memory that a target points to. Allocators such as PyTorch's pack
// many tensors into one allocation.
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

struct Job {
  const ModelAccess& folder;
  std::span<const Destination> destinations;  // Not empty.

  const Allocation& first_allocation() const { return *destinations.front().allocation; }
  uint64_t bytes() const;
};

void copy_direct(const Job& job);  // Only to memory that is exportable.
void copy_staged(const Job& job);
void copy_local(const Job& job);

}  // namespace stfs::client
