#include "fake-cuda/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/checked.h"
#include "fake-cuda/rules.h"

namespace fake_cuda {
namespace {

constexpr size_t shared_block_size = 2 << 20;
constexpr size_t granule = 512;
constexpr uint64_t handle_magic = 0x4144'5543'454B'4146;

struct Handle {
  uint64_t magic;
  uint64_t pid;
  uint32_t uid;
  int32_t device;
  uint64_t descriptor;
  uint64_t inode;
  uint64_t block_size;
  uint64_t offset;
  uint64_t size;
};

// Which byte of an allocation is locked to say so.
enum class Mark { alive, imported };

struct flock lock_for(size_t offset, Mark mark, short type) {
  return {type, SEEK_SET, static_cast<off_t>(offset + static_cast<size_t>(mark)), 1};
}

void set_mark(const Allocation& allocation, Mark mark, bool is_set) {
  struct flock lock = lock_for(allocation.offset, mark, is_set ? F_RDLCK : F_UNLCK);
  refuse_unless(fcntl(allocation.block->memory.get(), F_OFD_SETLK, &lock) == 0,
                CUDA_ERROR_OPERATING_SYSTEM);
}

bool is_marked_by_others(const stfs::Descriptor& memory, size_t offset, Mark mark) {
  struct flock lock = lock_for(offset, mark, F_WRLCK);
  return fcntl(memory.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

uint64_t inode_of(const stfs::Descriptor& memory) {
  struct stat status {};
  return fstat(memory.get(), &status) == 0 ? status.st_ino : 0;
}

void* map(size_t size, int protection, const stfs::Descriptor& memory) {
  void* address = mmap(nullptr, size, protection, MAP_SHARED, memory.get(), 0);
  refuse_unless(address != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return address;
}

std::shared_ptr<Block> make_block(size_t size, Kind kind) {
  stfs::Descriptor memory(memfd_create("stand-in device memory", MFD_CLOEXEC));
  refuse_unless(memory && ftruncate(memory.get(), static_cast<off_t>(size)) == 0,
                CUDA_ERROR_OUT_OF_MEMORY);
  auto block = std::make_shared<Block>(std::move(memory), size, kind == Kind::managed);
  if (!has_trait("discard")) std::fill_n(block->bytes, size, Memory::poison);
  return block;
}

}  // namespace

Block::Block(stfs::Descriptor memfd, size_t length, bool is_touchable)
    : memory(std::move(memfd)),
      size(length),
      bytes(static_cast<std::byte*>(map(size, PROT_READ | PROT_WRITE, memory))),
      address(reinterpret_cast<CUdeviceptr>(
          map(size, is_touchable ? PROT_READ | PROT_WRITE : PROT_NONE, memory))) {}

Block::~Block() {
  munmap(bytes, size);
  munmap(reinterpret_cast<void*>(address), size);
}

CUdeviceptr Memory::allocate(size_t size, int device, Kind kind) {
  constexpr size_t device_size = size_t{16} << 30;
  refuse_unless(size > 0, CUDA_ERROR_INVALID_VALUE);
  refuse_unless(size <= device_size, CUDA_ERROR_OUT_OF_MEMORY);
  const size_t taken = stfs::round_up(size, granule);
  std::shared_ptr<Block> own_block;
  const bool is_small = kind == Kind::plain && taken <= shared_block_size / 2;
  std::shared_ptr<Block>& block = is_small ? shared_blocks_[device] : own_block;
  if (!block || block->used + taken > block->size) {
    block = make_block(is_small ? shared_block_size : taken, kind);
  }
  const Allocation allocation{block, block->used, size, device, kind};
  block->used += taken;
  set_mark(allocation, Mark::alive, true);
  return allocations_.emplace(allocation.address(), allocation).first->first;
}

void Memory::free(CUdeviceptr address) {
  const auto node = allocations_.extract(address);
  require(node && node.mapped().kind != Kind::imported, "only an allocation of ours can be freed");
  const Allocation& allocation = node.mapped();
  set_mark(allocation, Mark::alive, false);
  require(!is_marked_by_others(allocation.block->memory, allocation.offset, Mark::imported),
          "memory was freed while another process had it open");
}

const Allocation* Memory::find(CUdeviceptr address) const {
  auto entry = allocations_.upper_bound(address);
  if (entry == allocations_.begin()) return nullptr;
  --entry;
  return address - entry->first < entry->second.size ? &entry->second : nullptr;
}

std::map<CUdeviceptr, Piece>& Memory::pieces_around(CUdeviceptr address, size_t length) {
  const Allocation* range = find(address);
  require(range != nullptr && range->kind == Kind::expandable &&
              stfs::fits_inside(address - range->address(), length, range->size),
          "the addresses were not reserved");
  return allocations_.at(range->address()).pieces;
}

std::byte* Memory::bytes_at(CUdeviceptr address, size_t length) const {
  const Allocation* allocation = find(address);
  require(allocation != nullptr &&
              stfs::fits_inside(address - allocation->address(), length, allocation->size),
          "the range is not inside one allocation");
  for (CUdeviceptr at = address; allocation->kind == Kind::expandable && at < address + length;) {
    auto piece = allocation->pieces.upper_bound(at);
    require(piece != allocation->pieces.begin() && at - (--piece)->first < piece->second.size &&
                piece->second.is_accessible,
            "a part of the range is not mapped, or not accessible");
    at = piece->first + piece->second.size;
  }
  return allocation->block->bytes + (address - allocation->block->address);
}

CUipcMemHandle Memory::export_handle(CUdeviceptr address) const {
  refuse_unless(!has_trait("no_export"), CUDA_ERROR_NOT_SUPPORTED);
  const Allocation* allocation = find(address);
  refuse_unless(allocation != nullptr && allocation->kind == Kind::plain, CUDA_ERROR_INVALID_VALUE);
  require(address == allocation->address(), "only the base of an allocation has a handle");
  const Block& block = *allocation->block;
  return std::bit_cast<CUipcMemHandle>(
      Handle{handle_magic, static_cast<uint64_t>(getpid()), geteuid(), allocation->device,
             static_cast<uint64_t>(block.memory.get()), inode_of(block.memory), block.size,
             allocation->offset, allocation->size});
}

CUdeviceptr Memory::open(const CUipcMemHandle& handle, int device) {
  const auto fields = std::bit_cast<Handle>(handle);
  refuse_unless(fields.magic == handle_magic, CUDA_ERROR_INVALID_VALUE);
  require(fields.pid != static_cast<uint64_t>(getpid()), "a handle was opened in its own process");
  refuse_unless(!has_trait("no_import") && fields.uid == geteuid(), CUDA_ERROR_MAP_FAILED);
  refuse_unless(fields.device == device, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);

  for (auto& [address, allocation] : allocations_) {
    if (std::memcmp(&allocation.handle, &handle, sizeof handle) != 0) continue;
    ++allocation.open_count;
    return address;
  }

  const bool is_block_open = std::ranges::any_of(allocations_, [&](const auto& entry) {
    return entry.second.kind == Kind::imported &&
           inode_of(entry.second.block->memory) == fields.inode;
  });
  refuse_unless(!has_trait("one_handle") || !is_block_open, CUDA_ERROR_ALREADY_MAPPED);

  // The number of a freed block's descriptor may stand for any other file by now.
  const std::string path =
      "/proc/" + std::to_string(fields.pid) + "/fd/" + std::to_string(fields.descriptor);
  struct stat status {};
  refuse_unless(stat(path.c_str(), &status) == 0 && status.st_ino == fields.inode,
                CUDA_ERROR_INVALID_HANDLE);
  stfs::Descriptor memory(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  refuse_unless(is_marked_by_others(memory, fields.offset, Mark::alive), CUDA_ERROR_INVALID_HANDLE);

  const Allocation allocation{std::make_shared<Block>(std::move(memory), fields.block_size, false),
                              fields.offset,
                              fields.size,
                              device,
                              Kind::imported,
                              handle,
                              1};
  set_mark(allocation, Mark::imported, true);
  return allocations_.emplace(allocation.address(), allocation).first->first;
}

void Memory::close(CUdeviceptr address) {
  const auto entry = allocations_.find(address);
  require(entry != allocations_.end() && entry->second.kind == Kind::imported,
          "only what was opened can be closed");
  if (--entry->second.open_count == 0) allocations_.erase(entry);
}

bool Memory::has_imports() const {
  return std::ranges::any_of(allocations_,
                             [](const auto& entry) { return entry.second.kind == Kind::imported; });
}

}  // namespace fake_cuda
