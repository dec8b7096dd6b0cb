// A flat array of values, below any shape. A Layout picks from it, so steps, formats, exports and
// GPU copies work the same whether the values are stored as they are, or computed from codes and
// scales. Every call is safe from any thread.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "io/source.h"
#include "tensor/box.h"

namespace stfs {

class Elements;
struct Tensor;
using ElementsPtr = std::shared_ptr<const Elements>;

class Elements {
 public:
  // Where element 0 is, when the values lie in a storage byte for byte.
  struct Placement {
    const Storage* storage;
    uint64_t origin;
  };

  explicit Elements(Dtype dtype) : dtype_(dtype) {}
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;
  virtual ~Elements() = default;

  Dtype dtype() const { return dtype_; }

  // Bytes of `gather`'s output for each element. A 4-bit element gets a whole byte.
  size_t width() const { return std::max<size_t>(width_of(dtype_), 1); }

  // Writes a box's elements to their places in `out`. They can be trusted once `verify` has passed
  // afterwards, so that many calls can share one check.
  virtual void gather(const Box& box, std::byte* out) const = 0;

  // The last step after gathering, for work that is better done on a whole run than box by box.
  virtual void finish(MutableBytes /*gathered*/) const {}

  // Gathers and finishes elements [first, first + count) of `layout`.
  void read(const Layout& layout, uint64_t first, uint64_t count, std::byte* out) const {
    for_each_box(layout, first, count, [&](const Box& box) { gather(box, out); });
    finish({out, count * width()});
  }

  // Every file that `gather` reads, starting with the one that holds most of the data.
  virtual std::span<const Source* const> sources() const = 0;

  void verify() const {
    for (const Source* source : sources()) source->verify();
  }

  // The same, but it may pass over the files that no call has read.
  virtual void verify_what_was_read() const { verify(); }

  // The tensor that these elements were rounded or reduced from, or null.
  virtual const Tensor* origin() const { return nullptr; }

  // Whether each element takes a pass over many others.
  virtual bool is_reduction() const { return false; }

  // The calls below only make reading faster, or serve packed dtypes.

  // A hint that this box will be gathered soon. It does not wait for any I/O.
  virtual void prefetch(const Box& /*box*/) const {}

  // With a placement, reads are answered straight from the storage's mapping.
  virtual std::optional<Placement> placement() const { return std::nullopt; }

  // For elements that have no one placement, but lie in a few long runs: where element `first` is,
  // if the next `count` follow it byte for byte.
  virtual std::optional<Placement> placement_of(uint64_t /*first*/, uint64_t /*count*/) const {
    return std::nullopt;
  }
  virtual bool lies_in_runs() const { return false; }

  // How many neighbouring elements cost about as much to gather as a single element.
  virtual uint64_t fetch_length() const { return 1; }

  // Why only their bytes can be read; empty if they have values.
  virtual std::string why_no_values() const { return ""; }

  // The same values converted to `dtype`, if that costs less than converting what was gathered.
  // Blocks cannot be gathered, so this is the only way to their values.
  virtual ElementsPtr converted_to(Dtype /*dtype*/) const { return nullptr; }

  // For a packed dtype: the bytes that hold the elements, as U8.
  virtual ElementsPtr packed_bytes() const { return nullptr; }

 private:
  Dtype dtype_;
};

}  // namespace stfs
