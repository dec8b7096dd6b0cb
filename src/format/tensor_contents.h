// The bytes of a TensorList's tensors. A file of a million tensors cannot keep a content for each,
// but a transposed one must last from one read to the next, or its bands would be lost.
#pragma once

#include "base/recent_items.h"
#include "format/tensor_list.h"
#include "view/tensor_content.h"

namespace stfs {

class TensorContents {
 public:
  explicit TensorContents(TensorList tensors) : tensors_(std::move(tensors)) {}

  const TensorList& tensors() const { return tensors_; }

  ContentPtr at(size_t position) const {
    if (const auto kept = banded_.at_or_before(this, position); kept && kept->first == position)
      return kept->second;
    auto content = std::make_shared<const TensorContent>(tensors_.at(position).tensor);
    if (content->has_bands())
      banded_.add(this, position, std::make_shared<const Kept>(position, content));
    return content;
  }

 private:
  using Kept = std::pair<size_t, ContentPtr>;

  TensorList tensors_;
  mutable RecentItems<Kept> banded_{16};
};

}  // namespace stfs
