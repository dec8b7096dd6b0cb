// The tensors of one module, such as `mlp.up_proj.weight` and `mlp.up_proj.weight_scale`. A scheme
// takes those that it understands, so that what is left over can be refused.
//
// Here and in the schemes, the message of a Damage is a phrase. The caller names the weight.
#pragma once

#include <vector>

#include "base/hash_index.h"
#include "base/text.h"
#include "catalog/entry.h"
#include "catalog/ledger.h"

namespace stfs::quantised {

class Layer {
 public:
  // A member's name is the leaf, which follows the prefix: "weight_scale", or "weight.absmax".
  using Member = Ledger<const Entry*>::Line;

  // The prefix is empty, or ends in a dot.
  Layer(std::string_view prefix, std::vector<Member> members)
      : prefix_(prefix), ledger_(std::move(members)) {}

  std::string_view prefix() const { return prefix_; }
  std::string_view name() const { return prefix_.substr(0, prefix_.size() - 1); }
  std::string_view last_word() const { return after_last('.', name()); }
  const Ledger<const Entry*>& ledger() const { return ledger_; }
  std::span<const Member> members() const { return ledger_.lines(); }

  bool has(std::string_view leaf) const { return find(leaf) != nullptr; }

  // These two give null if there is none.
  const Entry* find(std::string_view leaf) const;
  const Entry* take(std::string_view leaf);
  const Entry& require(std::string_view leaf);

 private:
  std::string_view prefix_;
  Ledger<const Entry*> ledger_;
};

// All the tensors of one component. The tensors of a module inside a quantised layer count as that
// layer's own, since they may have a part in its values.
class Layers {
 public:
  explicit Layers(std::span<const Entry> entries);

  std::span<Layer> all() { return layers_; }

  // These two give null if there is none.
  Layer* find(std::string_view prefix);
  const Entry* find_tensor(std::string_view name);

 private:
  std::vector<Layer> layers_;
  HashIndex by_prefix_;
};

// The entries of a component, which lie together.
std::span<const Entry> entries_of(std::span<const Entry> all, size_t component);

// Each returns the entry, or fails with what was expected.
const Entry& with_shape(const Entry& entry, const Shape& shape);
const Entry& with_rank(const Entry& entry, size_t least, size_t most);
const Entry& with_dtype(const Entry& entry, std::initializer_list<Dtype> dtypes);
const Entry& with_floats(const Entry& entry);
const Entry& with_one_element(const Entry& entry);

// The bytes of one of the small tensors that hold a scheme's settings.
std::string read_setting(const Entry& entry);

}  // namespace stfs::quantised
