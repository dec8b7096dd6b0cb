// Copies the sample on every route, to every kind of memory, and compares what arrives.
#pragma once

#include "cli/gpu_check/findings.h"
#include "cli/gpu_check/sample.h"
#include "client/folder.h"
#include "gpu/cuda/resources.h"

namespace stfs::gpu_check {

// The device's context is current while this is used.
struct Bench {
  const gpu::Device& device;
  const client::Folder& folder;
  const Sample& sample;

  // One bare STFS_IOC_GPU_COPY out of the large tensor.
  void copy_range(uint64_t file_offset, uint64_t length, const gpu::DeviceMemory& memory,
                  uint64_t device_offset) const;
};

std::vector<Trial> run_trials(const Bench& bench);

}  // namespace stfs::gpu_check
