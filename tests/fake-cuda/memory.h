// Device memory. Its bytes are in a memfd, and its addresses are PROT_NONE and differ in each
// process, so that host code that touches them crashes. Only managed memory can be touched.
//
// Locks on the memfd tell other processes that an allocation is alive, and that it is imported.
// They end with their process, as the real driver's bookkeeping does.
#pragma once

#include <cuda.h>

#include <map>
#include <memory>

#include "base/descriptor.h"

namespace fake_cuda {

class Block {
 public:
  Block(stfs::Descriptor memfd, size_t length, bool is_touchable);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  const stfs::Descriptor memory;
  const size_t size;
  std::byte* const bytes;
  const CUdeviceptr address;
  size_t used = 0;
};

enum class Kind { plain, managed, pooled, expandable, imported };

struct Piece {
  size_t size;
  bool is_accessible = false;
};

struct Allocation {
  std::shared_ptr<Block> block;
  size_t offset;
  size_t size;
  int device;
  Kind kind;
  CUipcMemHandle handle{};  // Of an import, as is the count.
  int open_count = 0;
  std::map<CUdeviceptr, Piece> pieces;  // Of an expandable range: those that are mapped.

  CUdeviceptr address() const { return block->address + offset; }
};

class Memory {
 public:
  static constexpr std::byte poison{0xA5};

  CUdeviceptr allocate(size_t size, int device, Kind kind);
  void free(CUdeviceptr address);

  const Allocation* find(CUdeviceptr address) const;

  // Of the expandable range that holds all of these bytes.
  std::map<CUdeviceptr, Piece>& pieces_around(CUdeviceptr address, size_t length);

  // The range must lie inside one allocation.
  std::byte* bytes_at(CUdeviceptr address, size_t length) const;

  CUipcMemHandle export_handle(CUdeviceptr address) const;
  CUdeviceptr open(const CUipcMemHandle& handle, int device);
  void close(CUdeviceptr address);
  bool has_imports() const;

 private:
  std::map<CUdeviceptr, Allocation> allocations_;
  std::map<int, std::shared_ptr<Block>> shared_blocks_;  // For each device's small allocations.
};

}  // namespace fake_cuda
