// The bytes of a TensorList's tensors. A file of a million tensors cannot keep a content for each,
// but a transposed one must last from one read to the next, or its bands would be lost.
#pragma once

#include "format/tensor_list.h"
#include "runtime/cache.h"
#include "view/tensor_content.h"

namespace stfs {

class TensorContents {
 public:
  explicit TensorContents(TensorList tensors) : tensors_(std::move(tensors)) {}
  ~TensorContents() { banded.forget(this); }

  const TensorList& tensors() const { return tensors_; }

  ContentPtr at(size_t position) const {
    if (ContentPtr kept = banded.find({this, position})) return kept;
    auto content = std::make_shared<const TensorContent>(tensors_.at(position).tensor);
    if (!content->has_bands()) return content;
    return banded.get({this, position}, KiB, [&] { return content; });
  }

 private:
  static constexpr Cache<const TensorContent> banded{64 * KiB};

  TensorList tensors_;
};

}  // namespace stfs
