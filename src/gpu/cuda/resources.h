// RAII types for the driver's handles. Except for contexts, each must be created and destroyed
// while its context is current.
#pragma once

#include "base/bytes.h"
#include "base/scope_guard.h"
#include "gpu/cuda/driver.h"

namespace stfs::gpu {

// The context that the CUDA runtime, and so nearly every library, uses on a device.
class PrimaryContext : Immovable {
 public:
  explicit PrimaryContext(const Device& device) : device_(device.get()) {
    driver().context_retain(&context_, device_);
  }
  ~PrimaryContext() { driver().context_release.attempt(device_); }

  CUcontext get() const { return context_; }

 private:
  CUdevice device_;
  CUcontext context_ = nullptr;
};

// Makes a context current on this thread, and restores the previous one at the end.
class ContextScope : Immovable {
 public:
  explicit ContextScope(CUcontext context) { driver().context_push(context); }
  ~ContextScope() {
    CUcontext popped = nullptr;
    driver().context_pop.attempt(&popped);
  }
};

// A stream that does not wait for the default one. The destructor waits for queued work, so declare
// the stream after the memory that the work uses.
class Stream : Immovable {
 public:
  Stream() { driver().stream_create(&stream_, CU_STREAM_NON_BLOCKING); }
  ~Stream() {
    driver().stream_wait.attempt(stream_);
    driver().stream_destroy.attempt(stream_);
  }

  CUstream get() const { return stream_; }
  void wait() const { driver().stream_wait(stream_); }

 private:
  CUstream stream_ = nullptr;
};

// Waiting for an event sleeps rather than spins: the threads that fill the ring need the cores.
class Event : Immovable {
 public:
  Event() { driver().event_create(&event_, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC); }
  ~Event() { driver().event_destroy.attempt(event_); }

  void record(const Stream& stream) const { driver().event_record(event_, stream.get()); }
  void wait() const { driver().event_wait(event_); }

 private:
  CUevent event_ = nullptr;
};

// Pinning is optional for a driver, and sandboxes and limits on locked memory refuse it too.
class Pinned : Immovable {
 public:
  explicit Pinned(MutableBytes bytes) {
    switch (const CUresult result = driver().pin.attempt(bytes.data(), bytes.size(), 0)) {
      case CUDA_ERROR_NOT_SUPPORTED:
      case CUDA_ERROR_NOT_PERMITTED:
      case CUDA_ERROR_INVALID_VALUE:
      case CUDA_ERROR_OPERATING_SYSTEM:
      case CUDA_ERROR_OUT_OF_MEMORY: return;
      default: driver().pin.check(result);
    }
    start_ = bytes.data();
  }
  ~Pinned() {
    if (start_ != nullptr) driver().unpin.attempt(start_);
  }

  explicit operator bool() const { return start_ != nullptr; }

 private:
  void* start_ = nullptr;
};

class DeviceMemory : Immovable {
 public:
  // Takes over an allocation.
  DeviceMemory(CUdeviceptr address, size_t size) : address_(address), size_(size) {}
  explicit DeviceMemory(size_t size) : size_(size) { driver().allocate(&address_, size); }
  ~DeviceMemory() { driver().free.attempt(address_); }

  CUdeviceptr address() const { return address_; }
  size_t size() const { return size_; }

 private:
  CUdeviceptr address_ = 0;
  size_t size_;
};

// `base` is that of an allocation from cuMemAlloc. A handle needs no closing.
inline stfs_gpu_handle export_handle(CUdeviceptr base) {
  CUipcMemHandle handle{};
  driver().ipc_export(&handle, base);
  return std::bit_cast<stfs_gpu_handle>(handle);
}

}  // namespace stfs::gpu
