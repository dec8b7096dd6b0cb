// The tensors of one module, such as `mlp.up_proj.weight` and `mlp.up_proj.weight_scale`. A scheme
// takes those that it understands, so that what is left over can be refused.
//
// Here and in the schemes, the message of a Damage is a phrase. The caller names the weight.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "model/entry.h"

namespace stfs::quantised {

class Layer {
 public:
  struct Member {
    std::string_view leaf;  // The name after the prefix: "weight_scale", or "weight.absmax".
    const Entry* entry;
    bool is_taken = false;
  };

  // The members are sorted by leaf. The prefix is empty, or ends in a dot.
  Layer(std::string_view prefix, std::span<Member> members) : prefix_(prefix), members_(members) {}

  std::string_view prefix() const { return prefix_; }
  std::string_view name() const { return prefix_.substr(0, prefix_.size() - 1); }
  std::span<Member> members() const { return members_; }

  bool has(std::string_view leaf) const { return member(leaf) != nullptr; }

  // These two give null if there is none.
  const Entry* find(std::string_view leaf) const;
  const Entry* take(std::string_view leaf);
  const Entry& require(std::string_view leaf);

 private:
  Member* member(std::string_view leaf) const;

  std::string_view prefix_;
  std::span<Member> members_;
};

// The entries are those of one component.
void for_each_layer(std::span<const Entry> entries, FunctionRef<void(Layer&)> visit);

// Each returns the entry, or fails with what was expected.
const Entry& with_shape(const Entry& entry, const Shape& shape);
const Entry& with_rank(const Entry& entry, size_t least, size_t most);
const Entry& with_dtype(const Entry& entry, std::initializer_list<Dtype> dtypes);
const Entry& with_floats(const Entry& entry);
const Entry& with_one_element(const Entry& entry);

// The bytes of one of the small tensors that hold a scheme's settings.
std::string read_setting(const Entry& entry);

}  // namespace stfs::quantised
