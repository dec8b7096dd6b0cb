// Accounts for every tensor of one component, without changing the catalog: which tensors are
// decoded, which help to decode others, and which cannot be explained.
#pragma once

#include "catalog/quantised/schemes.h"

namespace stfs::quantised {

enum class Fate : uint8_t {
  kept,      // It is shown: as it is, or decoded.
  consumed,  // It is a part of a decoded weight.
  unused,    // It serves only quantised arithmetic, as the scale of an activation does.
  refused,
};

struct DecodedWeight {
  const Entry* codes;
  std::string_view prefix;  // Of its layer.
  Weight weight;

  std::string name() const;
};

struct Plan {
  bool is_quantised = false;
  std::optional<Dtype> dtype;  // What the config gives.
  std::vector<DecodedWeight> weights;
  std::vector<Fate> fates;            // For each entry.
  std::vector<std::string> refusals;  // Whole sentences.
  bool refuses_all = false;           // The one refusal is of the settings, and names no tensor.
};

// The plan points into `entries` and `arena`.
Plan make_plan(const Catalog& catalog, const Component& component, std::span<const Entry> entries,
               Arena& arena, const Purpose& purpose);

}  // namespace stfs::quantised
