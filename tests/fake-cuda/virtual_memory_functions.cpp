// Reserving addresses and mapping pieces into them, as PyTorch's expandable segments do. The bytes
// belong to the reservation here, so a piece's handle is only its size.
#include "fake-cuda/state.h"

using namespace fake_cuda;

namespace {

constexpr size_t granularity = 2 << 20;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuMemGetAllocationGranularity(size_t* size, const CUmemAllocationProp* /*kind*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return call(__func__, [&] { *size = granularity; });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t /*alignment*/,
                             CUdeviceptr /*wanted*/, unsigned long long flags) {
  return call(__func__, [&] {
    refuse_unless(flags == 0 && size % granularity == 0, CUDA_ERROR_INVALID_VALUE);
    *address = state().memory.allocate(size, current_context()->device, Kind::expandable);
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return call(__func__, [&] {
    require(state().memory.pieces_around(address, size).empty(), "a piece is still mapped");
    state().memory.free(address);
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* piece, size_t size,
                     const CUmemAllocationProp* kind, unsigned long long flags) {
  return call(__func__, [&] {
    refuse_unless(flags == 0 && size % granularity == 0 &&
                      kind->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                      kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
                  CUDA_ERROR_INVALID_VALUE);
    *piece = size;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle piece) {
  return call(__func__, [&] { require(piece != 0, "there is no such piece"); });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle piece, unsigned long long flags) {
  return call(__func__, [&] {
    refuse_unless(offset == 0 && flags == 0 && size == piece, CUDA_ERROR_INVALID_VALUE);
    refuse_unless(state().memory.pieces_around(address, size).emplace(address, Piece{size}).second,
                  CUDA_ERROR_ALREADY_MAPPED);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return call(__func__, [&] {
    require(state().memory.pieces_around(address, size).erase(address) == 1, "it is not mapped");
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* access,
                        size_t count) {
  return call(__func__, [&] {
    require(count == 1, "the stand-in knows access from one device");
    for (auto& [start, piece] : state().memory.pieces_around(address, size)) {
      if (start - address < size)
        piece.is_accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
