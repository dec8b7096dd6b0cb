// The three ways from a mount to device memory, and the choice among them. `Destinations` asks the
// driver about each target's memory, and groups the targets by context.
//
// Each route takes the destinations of one context, which is current and has no work queued on
// them. When a route returns or fails, all writing has stopped.
#include "client/cuda/copy.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <vector>

#include "base/checked.h"
#include "gpu/cuda/device_drain.h"
#include "gpu/cuda/resources.h"
#include "gpu/pump.h"

namespace stfs::client {
namespace {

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

using gpu::driver;

class Destinations {
 public:
  // Fails with EFAULT for a pointer that is not to device memory, and with EOVERFLOW for a target
  // that passes the end of its allocation.
  explicit Destinations(std::span<const stfs_target> targets) {
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i].size == 0) continue;
      const Allocation* allocation = gpu::for_item(i, [&] { return &allocation_of(targets[i]); });
      by_context_[allocation->context].push_back({targets[i], i, allocation});
    }
  }

  // Each list keeps the order of the targets.
  const std::map<CUcontext, std::vector<Destination>>& by_context() const { return by_context_; }

 private:
  const Allocation& allocation_of(const stfs_target& target) {
    auto entry = allocations_.lower_bound(target.address);
    if (entry == allocations_.end() || target.address - entry->first >= entry->second.size) {
      const Allocation found = ask_driver(target.address);
      entry = allocations_.emplace(found.base, found).first;
    }
    const Allocation& allocation = entry->second;
    if (!fits_inside(target.address - allocation.base, target.size, allocation.size)) {
      fail(gpu::error_outside_allocation, "{} bytes at offset {} do not fit an allocation of {}",
           target.size, target.address - allocation.base, allocation.size);
    }
    return allocation;
  }

  Allocation ask_driver(CUdeviceptr address) {
    CUcontext context = nullptr;
    unsigned type = 0;
    int ordinal = 0;
    CUdeviceptr base = 0;
    size_t size = 0;
    // cuda.h calls these booleans, and gives them no width. Starting from zeros, any width gives
    // the right answer.
    uint64_t is_managed = 0;
    uint64_t is_exportable = 0;
    std::array attributes{CU_POINTER_ATTRIBUTE_CONTEXT,
                          CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                          CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                          CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                          CU_POINTER_ATTRIBUTE_IS_MANAGED,
                          CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    std::array<void*, attributes.size()> values{&context, &type,       &ordinal,      &base,
                                                &size,    &is_managed, &is_exportable};
    if (address != 0) {
      driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), address);
    }
    if (type != CU_MEMORYTYPE_DEVICE && is_managed == 0) {
      fail(EFAULT, "the address {:#x} is not in a GPU's memory", address);
    }

    const gpu::Device device(ordinal);
    if (context == nullptr)
      context = primary_contexts_.try_emplace(ordinal, device).first->second.get();

    // An IPC handle covers the range that this call gives. Other memory must not be asked: for an
    // expandable segment it gives one mapped piece, and a tensor can lie across several.
    const bool can_export = is_exportable != 0 && is_managed == 0;
    if (can_export) {
      const gpu::ContextScope scope(context);
      driver().address_range(&base, &size, address);
    }
    return {base, size, context, device, can_export};
  }

  std::map<int, gpu::PrimaryContext> primary_contexts_;  // For memory that belongs to no context.
  std::map<CUdeviceptr, Allocation, std::greater<>> allocations_;
  std::map<CUcontext, std::vector<Destination>> by_context_;
};

struct Job {
  const ModelAccess& folder;
  std::span<const Destination> destinations;

  const Allocation& first_allocation() const { return *destinations.front().allocation; }

  uint64_t bytes() const {
    uint64_t total = 0;
    for (const Destination& destination : destinations) total += destination.size;
    return total;
  }
};

// The driver packs smaller allocations together, and a handle would share their neighbours too.
constexpr uint64_t smallest_buffer = 2 * MiB;
// The bus rests while a full buffer is emptied, which at this size is a few percent of the time.
constexpr uint64_t largest_buffer = 256 * MiB;
constexpr uint64_t buffer_alignment = 256;

std::unique_ptr<gpu::DeviceMemory> allocate_buffer(uint64_t wanted) {
  uint64_t size = std::clamp(std::bit_ceil(wanted), smallest_buffer, largest_buffer);
  for (;; size /= 2) {
    try {
      return std::make_unique<gpu::DeviceMemory>(size);
    } catch (const Error& error) {
      if (error.code() != gpu::error_device_full || size == smallest_buffer) throw;
    }
  }
}

// Lets the daemon fill a buffer on the device, and moves the bytes on to their targets whenever the
// buffer is full.
class Stage {
 public:
  explicit Stage(const Job& job)
      : buffer_(allocate_buffer(job.bytes() + job.destinations.size() * buffer_alignment)),
        handle_(gpu::export_handle(buffer_->address())),
        batcher_(job.folder, job.first_allocation().device.uuid()) {}

  void add(const Destination& destination) {
    for (uint64_t done = 0; done < destination.size;) {
      if (used_ == buffer_->size()) flush();
      const uint64_t length = std::min(destination.size - done, buffer_->size() - used_);
      batcher_.add({destination.index, destination.path, done, length, &handle_, used_});
      moves_.push_back({destination.address + done, buffer_->address() + used_, length});
      used_ = round_up(used_ + length, buffer_alignment);
      done += length;
    }
  }

  void flush() {
    batcher_.flush();
    for (const Move& move : moves_) {
      driver().start_copy_on_device(move.to, move.from, move.length, stream_.get());
    }
    stream_.wait();
    moves_.clear();
    used_ = 0;
  }

 private:
  struct Move {
    CUdeviceptr to;
    CUdeviceptr from;
    uint64_t length;
  };

  std::unique_ptr<gpu::DeviceMemory> buffer_;
  stfs_gpu_handle handle_;
  gpu::Stream stream_;
  Batcher batcher_;
  std::vector<Move> moves_;
  uint64_t used_ = 0;
};

void send_direct(const Job& job, bool one_handle_at_a_time) {
  std::map<const Allocation*, stfs_gpu_handle> handles;
  Batcher batcher(job.folder, job.first_allocation().device.uuid());
  CUdeviceptr last_base = 0;
  for (const Destination& destination : job.destinations) {
    const CUdeviceptr base = destination.allocation->base;
    if (std::exchange(last_base, base) != base && one_handle_at_a_time) batcher.flush();
    const auto [entry, is_new] = handles.try_emplace(destination.allocation);
    if (is_new) entry->second = gpu::export_handle(base);
    batcher.add({destination.index, destination.path, 0, destination.size, &entry->second,
                 destination.address - base});
  }
  batcher.flush();
}

// Only to memory that is exportable.
// The driver packs small allocations into one block, and may refuse to open two handles into it.
void copy_direct(const Job& job) {
  try {
    send_direct(job, false);
  } catch (const Error& error) {
    if (error.code() != gpu::error_handle) throw;
    send_direct(job, true);
  }
}

void copy_local(const Job& job) {
  std::vector<ContentPtr> files;
  std::vector<gpu::Transfer> transfers;
  for (const Destination& destination : job.destinations) {
    files.push_back(job.folder.open(destination.path, destination.size));
    transfers.push_back({files.back().get(), 0, destination.size, destination.address,
                         destination.allocation->base});
  }

  // Pinning takes time, so a small job gets a small ring.
  const gpu::Ring ring(
      std::min(gpu::Ring::usual_slot_count(), divide_up(job.bytes(), gpu::Ring::slot_size)));
  gpu::DeviceDrain drain(job.first_allocation().context, ring);
  try {
    if (gpu::pump(transfers, ring, drain) < job.bytes()) fail(EINTR, "cancelled");
  } catch (const gpu::Failure& failure) {
    if (failure.item() == gpu::no_item) throw;
    throw gpu::Failure(failure, static_cast<int>(job.destinations[failure.item()].index));
  }
  drain.finish();
}

// Whether the daemon cannot reach our memory, so that the local route should be tried instead.
// A worker that dies or hangs does not count: the user should hear of that.
bool rules_out_daemon(int error) {
  switch (error) {
    case EPERM:
    case EOPNOTSUPP:
    case ENODEV:
    case EBUSY:
    case gpu::error_no_driver:
    case gpu::error_handle:
    case gpu::error_device_full:
    case gpu::error_cuda: return true;
    default: return false;
  }
}

void require_exportable(const Destinations& destinations) {
  for (const auto& [context, list] : destinations.by_context()) {
    for (const Destination& destination : list) {
      if (destination.allocation->is_exportable) continue;
      throw gpu::Failure(EOPNOTSUPP,
                         "the direct route cannot reach managed memory, a pool or an expandable "
                         "segment; the staged route can",
                         0, static_cast<int>(destination.index));
    }
  }
}

void take(stfs_route route, const Job& job, stfs_report& report) {
  if (job.destinations.empty()) return;
  if (route == STFS_ROUTE_DIRECT) {
    copy_direct(job);
    report.direct_bytes += job.bytes();
  } else if (route == STFS_ROUTE_STAGED) {
    Stage stage(job);
    for (const Destination& destination : job.destinations) stage.add(destination);
    stage.flush();
    report.staged_bytes += job.bytes();
  } else {
    copy_local(job);
    report.local_bytes += job.bytes();
  }
  report.head.done += job.bytes();
}

void take_best_routes(const Job& job, stfs_report& report) {
  for (const stfs_route route : {STFS_ROUTE_DIRECT, STFS_ROUTE_STAGED}) {
    std::vector<Destination> suited;
    for (const Destination& each : job.destinations) {
      if (each.allocation->is_exportable == (route == STFS_ROUTE_DIRECT)) suited.push_back(each);
    }
    try {
      take(route, {job.folder, suited}, report);
    } catch (const Error& error) {
      if (!rules_out_daemon(error.code())) throw;
      gpu::set_field(report.head.message, error.what());
      take(STFS_ROUTE_LOCAL, {job.folder, suited}, report);
    }
  }
}

}  // namespace

stfs_report copy(const ModelAccess& folder, std::span<const stfs_target> targets,
                 stfs_route route) {
  const std::optional<Error> refusal = check_files(folder, targets);
  const Destinations destinations(targets);
  if (route == STFS_ROUTE_DIRECT) require_exportable(destinations);
  stfs_report report{.head = gpu::success_head()};
  if (refusal && !destinations.by_context().empty()) {
    if (route == STFS_ROUTE_DIRECT || route == STFS_ROUTE_STAGED) throw Error(*refusal);
    if (route == STFS_ROUTE_AUTO) gpu::set_field(report.head.message, refusal->what());
    route = STFS_ROUTE_LOCAL;
  }
  for (const auto& [context, list] : destinations.by_context()) {
    const gpu::ContextScope scope(context);
    // A caching allocator hands memory out again while kernels that use it are still queued.
    driver().context_wait();
    const Job job{folder, list};
    route == STFS_ROUTE_AUTO ? take_best_routes(job, report) : take(route, job, report);
  }
  return report;
}

}  // namespace stfs::client
