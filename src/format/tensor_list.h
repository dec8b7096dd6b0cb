// The tensors that a writer makes a file of, and their bytes. Each tensor is described only when it
// is needed, so that a file of a million tensors keeps just a few numbers for each.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "runtime/cache.h"
#include "view/tensor.h"
#include "view/tensor_content.h"

namespace stfs {

struct NamedTensor {
  std::string_view name;
  Tensor tensor;
};

// `at` always gives the same answer, from any thread. No name is repeated.
struct TensorList {
  size_t count;
  std::function<NamedTensor(size_t)> at;
  // Further names, each with the position of its tensor. Only for a format that `has_aliases`.
  std::vector<std::pair<std::string_view, size_t>> aliases;
};

using MetadataView = std::map<std::string_view, std::string_view>;

// Every writer's reason for leaving out a tensor of a block type.
inline constexpr std::string_view blocks_need_dequantize =
    "only GGUF holds quantised blocks; -o dequantize gives their values";

// The bytes of a TensorList's tensors. A file of a million tensors cannot keep a content for each.
// Only a transposed tensor's content is cached between reads, or its bands would be lost.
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
