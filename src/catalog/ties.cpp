#include "catalog/ties.h"

#include "base/hash_index.h"

namespace stfs {

Ties find_ties(const Catalog& catalog) {
  Ties ties;
  HashIndex seen(catalog.size());
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const Entry& entry = catalog[i];
    if (entry.count() == 0) continue;  // Empty tensors share an offset by chance.
    const auto is_identical = [&](uint32_t other) {
      return catalog[other].component() == entry.component() &&
             catalog[other].is_identical_to(entry);
    };
    if (const auto first = seen.insert(entry.identity_hash(), i, is_identical)) {
      ties.emplace_hint(ties.end(), i, *first);
    }
  }
  return ties;
}

}  // namespace stfs
