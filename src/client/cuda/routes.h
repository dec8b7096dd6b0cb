// The three ways from a mount to device memory. Each takes destinations of one context, which is
// current and has no work on them. When one returns or fails, all writing has stopped.
#pragma once

#include "client/cuda/destinations.h"
#include "client/model_access.h"

namespace stfs::client {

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
