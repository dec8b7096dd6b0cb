// Elements that are not stored as they are shown: decoded, rounded or reduced ones. They share the
// base class ComputedElements.
//
// A subclass names the files that it draws on, and computes any run of its flat array. The base
// class cuts a box into runs, so slices and transpositions need no code of their own. A subclass
// that has a cheaper way to a whole box overrides `gather`.
#pragma once

#include "view/elements.h"
#include "view/runs.h"
#include "view/tensor.h"

namespace stfs {

class ComputedElements : public Elements {
 public:
  using Elements::Elements;

  void gather(const Box& box, std::byte* out) const override {
    const auto compute_run = [&](uint64_t offset, MutableBytes run) {
      compute(offset / width(), run.size() / width(), run.data());
    };
    // A 4-bit element is computed into a whole byte.
    Runs(is_packed(dtype()) ? Dtype::u8 : dtype()).gather(box, compute_run, out);
  }

  std::span<const Source* const> sources() const final { return sources_; }
  uint64_t fetch_length() const override { return cheap_gap_in_bytes / width(); }

 protected:
  // The first file should be the one that holds most of the data.
  void draw_on(const Source* source) {
    if (std::ranges::find(sources_, source) == sources_.end()) sources_.push_back(source);
  }
  void draw_on(const Tensor& input) {
    for (const Source* source : input.elements->sources()) draw_on(source);
  }

  // Writes elements [first, first + count), each rounded once to `dtype()`.
  virtual void compute(uint64_t first, uint64_t count, std::byte* out) const = 0;

 private:
  std::vector<const Source*> sources_;
};

// Rounds a tensor's values to any real dtype, integers and 8-bit floats included. Each value is
// rounded once, to nearest even. Only F16, BF16, F32 and F64 overflow to infinity. In any other
// dtype a value that does not fit fails its read with EIO, since nothing can stand for it.
Tensor rounded_to(Tensor tensor, Dtype dtype);

}  // namespace stfs
