#include "client/cuda/routes.h"

#include <algorithm>
#include <array>
#include <memory>

#include "base/checked.h"
#include "client/batcher.h"
#include "gpu/cuda/device_drain.h"
#include "gpu/pump.h"

namespace stfs::client {
namespace {

using gpu::driver;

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

}  // namespace

using gpu::driver;

Destinations::Destinations(std::span<const stfs_target> targets) {
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].size == 0) continue;
    const Allocation* allocation = gpu::for_item(i, [&] { return &allocation_of(targets[i]); });
    by_context_[allocation->context].push_back({targets[i], i, allocation});
  }
}

const Allocation& Destinations::allocation_of(const stfs_target& target) {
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

Allocation Destinations::ask_driver(CUdeviceptr address) {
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

uint64_t Job::bytes() const {
  uint64_t total = 0;
  for (const Destination& destination : destinations) total += destination.size;
  return total;
}

// The driver packs small allocations into one block, and may refuse to open two handles into it.
void copy_direct(const Job& job) {
  try {
    send_direct(job, false);
  } catch (const Error& error) {
    if (error.code() != gpu::error_handle) throw;
    send_direct(job, true);
  }
}

void copy_staged(const Job& job) {
  Stage stage(job);
  for (const Destination& destination : job.destinations) stage.add(destination);
  stage.flush();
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

}  // namespace stfs::client
