// Elements that lie one after another in a storage. They are gathered from its mapping, or else
// with reads, which are joined where that is cheaper (runs.h).
#pragma once

#include "tensor/kernels/encoding.h"
#include "view/elements.h"
#include "view/runs.h"

namespace stfs {

class StoredElements final : public Elements {
 public:
  // `origin` is the byte of `storage` at which element 0 starts.
  StoredElements(const Storage& storage, uint64_t origin, Dtype dtype, Encoding encoding = {})
      : Elements(dtype),
        storage_(storage),
        source_(&storage.source()),
        origin_(origin),
        encoding_(encoding) {}

  void gather(const Box& box, std::byte* out) const override;
  void finish(MutableBytes gathered) const override;
  std::span<const Source* const> sources() const override { return {&source_, 1}; }
  void prefetch(const Box& box) const override;
  std::optional<Placement> placement() const override;
  uint64_t fetch_length() const override;
  std::string why_no_values() const override;
  ElementsPtr converted_to(Dtype target) const override;
  ElementsPtr packed_bytes() const override;

 private:
  const Storage& storage_;
  const Source* source_;
  uint64_t origin_;
  Encoding encoding_;
  Runs runs_{dtype()};
};

}  // namespace stfs
