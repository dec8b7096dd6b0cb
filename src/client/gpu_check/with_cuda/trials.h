// What gpu-check does on the GPU. The trials copy the sample on every route, to every kind of
// memory, and compare what arrives. The timings then measure the ways that worked.
#pragma once

#include "client/gpu_check/command.h"
#include "client/gpu_check/sample.h"
#include "client/model_access.h"
#include "gpu/cuda/resources.h"

namespace stfs::gpu_check {

// The device's context is current while this is used.
struct Bench {
  const gpu::Device& device;
  const client::ModelAccess& folder;
  const client::ModelAccess& unmounted;  // The same model, as a SOURCE.
  const Sample& sample;

  // One bare STFS_IOC_GPU_COPY out of the large tensor.
  void copy_range(uint64_t file_offset, uint64_t length, CUdeviceptr allocation,
                  uint64_t device_offset) const;
};

// The trials that decide which ways are worth timing.
inline constexpr const char* ioctl_trial = "the bare ioctl";
inline constexpr const char* staged_trial = "staged route";
inline constexpr const char* local_trial = "local route";
inline constexpr const char* unmounted_trial = "a source with no mount";

std::vector<Trial> run_trials(const Bench& bench);

// Times the large tensor's way to the GPU, beside the driver's own copies. Gives the medians of
// interleaved rounds, for the ways whose trials were right. The first timing is the plain pinned
// copy, which nothing can beat.
std::vector<Timing> run_timings(const Bench& bench, std::span<const Trial> trials);

}  // namespace stfs::gpu_check
