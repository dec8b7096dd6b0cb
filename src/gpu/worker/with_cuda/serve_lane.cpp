#include <vector>

#include "gpu/cuda/device_drain.h"
#include "gpu/worker/worker.h"

namespace stfs::gpu {
namespace {

// Whether this result of opening a handle is about the handle, and leaves the context usable.
bool is_refusal(CUresult result) {
  switch (result) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_INVALID_DEVICE:
    case CUDA_ERROR_MAP_FAILED:
    case CUDA_ERROR_ALREADY_MAPPED:
    case CUDA_ERROR_TOO_MANY_PEERS:
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
    case CUDA_ERROR_OPERATING_SYSTEM:
    case CUDA_ERROR_NOT_PERMITTED:
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_OUT_OF_MEMORY: return true;
    default: return false;
  }
}

Answer refusal(size_t handle, CUresult result) {
  const Failure failure(result == CUDA_ERROR_OUT_OF_MEMORY ? error_device_full : error_handle,
                        fmt::format("handle {} cannot be opened: {}", handle, describe(result)),
                        result, static_cast<int>(handle));
  return {.kind = Answer::Kind::refused, .failure = failure_head(failure)};
}

// The handles of one request. None is kept for the next: an open handle holds the caller's memory
// on the GPU, even after the caller has died.
class Imports {
 public:
  Imports() { addresses_.reserve(STFS_BATCH_HANDLES); }
  ~Imports() {
    for (const CUdeviceptr address : addresses_) driver().ipc_close.attempt(address);
  }

  Answer open(std::span<const stfs_gpu_handle> handles) {
    Answer answer{.kind = Answer::Kind::opened};
    for (size_t i = 0; i < handles.size(); ++i) {
      CUdeviceptr address = 0;
      const CUresult result = driver().ipc_open.attempt(
          &address, std::bit_cast<CUipcMemHandle>(handles[i]), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
      if (is_refusal(result)) {
        close();
        return refusal(i, result);
      }
      driver().ipc_open.check(result);
      addresses_.push_back(address);

      // A small allocation is mapped with the block that it shares, which may start before it.
      CUdeviceptr base = 0;
      size_t size = 0;
      driver().address_range(&base, &size, address);
      answer.windows[i] = {address, base + size - address};
    }
    return answer;
  }

  void close() {
    for (; !addresses_.empty(); addresses_.pop_back()) driver().ipc_close(addresses_.back());
  }

 private:
  std::vector<CUdeviceptr> addresses_;
};

// Called before we make a context, since in exclusive mode ours would lock the GPU's user out.
void require_shared_mode(const Device& device) {
  if (device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_DEFAULT) return;
  fail(EBUSY, "the compute mode of {} allows no second process", to_string(device.uuid()));
}

Answer greeting(const Device& device, const DeviceDrain& drain) {
  Answer answer{.kind = Answer::Kind::ready};
  answer.device.driver_version = driver_version();
  answer.device.pins_rings = drain.is_pinned() ? 1 : 0;
  set_field(answer.device.name, device.name());
  return answer;
}

}  // namespace

void serve_lane(const stfs_gpu_uuid& gpu, const Channel& channel, const Ring& ring) {
  const Device device = Device::with_uuid(gpu);
  require_shared_mode(device);
  const PrimaryContext context(device);
  const ContextScope scope(context.get());
  // Declared before the drain, so that after a failure the handles close only once the drain's
  // copies have ended.
  Imports imports;
  DeviceDrain drain(context.get(), ring);
  channel.send(greeting(device, drain));

  for (Order order;;) {
    // Orders come first, to keep the bus busy.
    while (drain.holds_slots() && !channel.is_readable()) {
      channel.send(Answer{Answer::Kind::drained, static_cast<uint32_t>(drain.take_back())});
    }
    if (!channel.receive(order)) return;
    switch (order.kind) {
      case Order::Kind::open:
        channel.send(imports.open(std::span(order.handles).first(order.count)));
        break;
      case Order::Kind::drain:
        drain.send(order.slot, std::span(order.pieces).first(order.count));
        break;
      case Order::Kind::close:
        drain.finish();
        imports.close();
        channel.send(Answer{Answer::Kind::closed});
        break;
    }
  }
}

}  // namespace stfs::gpu
