// What one adapter does to each tensor of a base.
//
//   changes.cpp  fits whole tensors, pairs, biases and tokens to their targets
//   experts.cpp  fits a pair that serves all the experts of a layer
//   ties.cpp     decides what an embedding and its tied head each get
#pragma once

#include "catalog/adapters/base_model.h"
#include "view/sum.h"

namespace stfs::adapters {

struct Change {
  // It replaces the base's tensor, before anything is added.
  const WholeTensor* whole = nullptr;
  std::optional<ReplacedRows> rows;
  std::vector<Addend> addends;
  std::optional<Product> product;
  std::optional<Magnitudes> magnitudes;

  bool adds() const { return product || !addends.empty(); }
};

struct Changes {
  Changes(const Adapter& of, BaseModel& to) : adapter(of), base(to) {}

  // The shape that the adapter was trained on.
  Shape shape_of(Target target) const;
  // False if the tensor is to be passed over. Refuses one that nothing can be added to.
  bool takes_sums(Target target) const;
  // Refuses a second pair for one tensor.
  void set_product(Target target, const Module& module, Product product);
  [[noreturn]] void refuse_shapes(const Module& module, Target target) const;

  const Adapter& adapter;
  BaseModel& base;
  std::map<Target, Change> by_target;
  std::set<uint16_t> untied;  // The components whose head no longer follows the embedding.
};

// Every key of the adapter finds its tensor, or the adapter is refused.
Changes changes_of(const Adapter& adapter, BaseModel& base);

// Whether the module is such a pair.
bool is_for_stacked_experts(const Module& module);
void fit_experts(Changes& changes, const Module& module);

// The first follows the whole tensors, and the second all else.
void share_tied_starts(Changes& changes, const Part& part);
void share_tied_sums(Changes& changes, const Part& part);

// Whether the adapter was trained in a model that predicts tokens.
bool was_trained_with_head(const Adapter& adapter, const Part& part);

}  // namespace stfs::adapters
