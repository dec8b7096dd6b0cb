// Keeps the reading of a transposed array from visiting every stored row for each request.
//
// A row of `w.T` is a column of `w`: one element from each stored row. Fetching that element brings
// in its neighbours too (a cache line, a page, or a whole deflated stream), and they belong to the
// next rows of `w.T`. Were they thrown away, each request would visit every stored row again.
//
//          stored                        shown
//      . . # # # . . .               . . . . . . . .
//      . . # # # . . .      .T       # # # # # # # #  <-.
//      . . # # # . . .     ---->     # # # # # # # #    |  one band
//      . . # # # . . .               # # # # # # # #  <-'
//
// So the array is divided into bands: as many rows as one visit to each stored row can give. A band
// is made once, on all cores, and kept (runtime/cache.h) for the requests that follow. It is made
// only when reading without it has cost as much already, so `head` and random reads stay cheap.
//
// A band in memory has at most 64 MiB. If the source is deflated or remote, cutting it to that size
// would mean inflating or fetching the same bytes many times. Such a band lies on a disk (spill.h).
#pragma once

#include <array>
#include <mutex>

#include "base/function_ref.h"
#include "base/scope_guard.h"
#include "runtime/cache.h"
#include "runtime/sequential_readers.h"
#include "view/elements.h"

namespace stfs {

class Bands : Immovable {
 public:
  // Both arguments must outlive this object, and the layout must be simplified.
  Bands(const Elements& elements, const Layout& layout);
  ~Bands();

  // False for most layouts, whose neighbours in storage are neighbours in the output.
  bool are_used() const { return band_length_ > 0; }

  // As `Elements::read`.
  void read(uint64_t first, uint64_t count, std::byte* out) const;

  // If these bytes of the output lie in one band that is worth having, passes them to `borrow`.
  bool lend(uint64_t offset, size_t length, FunctionRef<void(Bytes)> borrow) const;

 private:
  using BandPtr = std::shared_ptr<Pages>;

  // What reading a band piece by piece has cost so far.
  struct Demand {
    uint64_t band = 0;
    uint64_t visits = 0;
  };

  BandPtr band_for(uint64_t offset, uint64_t length, uint64_t wanted) const;
  bool has_paid_for(uint64_t number, uint64_t wanted) const;
  uint64_t band_size() const { return band_length_ * elements_.width(); }
  void fill(uint64_t number, std::byte* out) const;

  const Elements& elements_;
  const Layout& layout_;
  uint64_t row_length_ = 0;  // Both in elements.
  uint64_t band_length_ = 0;
  bool is_spilled_ = false;
  mutable std::mutex mutex_;
  mutable SequentialReaders readers_{0, kernel_reordering};
  mutable std::array<Demand, 8> demands_;  // By band number, for readers in different places.
};

}  // namespace stfs
