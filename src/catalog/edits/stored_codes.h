// Without `dequantize`, the edits see a quantised weight as its codes and helpers. Those tensors
// have a meaning only unchanged and together, so this reports the edits that change or part them.
#pragma once

#include "catalog/catalog.h"
#include "catalog/quantised/stored_weights.h"

namespace stfs {

class StoredCodes {
 public:
  // Gives the entries their roles, and keeps them in `catalog.stored`.
  explicit StoredCodes(Catalog& catalog);

  // After the filters, and before any name has changed: sees which entries are left.
  void follow_filter(const Catalog& catalog);

  // After an edit that moves entries.
  void follow(std::span<const uint32_t> new_positions);

  // After the filters, new names and views: notes what an export would have wrong.
  void note_inconsistencies(Catalog& catalog) const;

 private:
  static constexpr uint32_t gone = UINT32_MAX;

  // Each describes what happened, or gives nothing if all is well.
  std::string find_parting(const Catalog& catalog, const quantised::StoredWeight& weight) const;
  std::string find_misnaming(const Catalog& catalog, const quantised::StoredWeight& weight) const;

  std::vector<quantised::StoredWeight> weights_;
  std::vector<uint32_t> positions_;  // Where each stored entry is now.
};

// Notes an inconsistency if a patch that is itself a model brings codes that the catalog's config
// would not describe, or would leave them beside helpers of the codes that they replace.
void note_change_of_scheme(Catalog& catalog, Catalog& patch);

// Fails with EINVAL if `entry` is codes or a helper, and `patch` has another dtype or shape.
void refuse_patch_of_codes(const Catalog& catalog, const Entry& entry, const Tensor& patch);

// Fails with EINVAL if a tensor that a patch adds is the decoded form of codes in the catalog.
void refuse_values_beside_codes(const Catalog& catalog, std::span<const Entry> added);

// The reverse, for a catalog that was decoded: fails if a patch gives codes or a helper as they are
// stored. `replaced` is null for a tensor that the patch adds.
void refuse_codes_beside_values(const Catalog& catalog, const Entry* replaced, const Entry& patch);

}  // namespace stfs
