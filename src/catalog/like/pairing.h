// Finds each tensor of a base among those of a training checkpoint, by names alone.
//
// The checkpoint's names lose their wrappers' words and one prefix. Every prefix that leads to some
// of the base's names is tried, with the matcher that adapters use, and the one that finds most
// wins.
#pragma once

#include "catalog/catalog.h"

namespace stfs::like {

// Where one of the base's tensors comes from.
struct Origin {
  enum class Kind : uint8_t {
    missing,
    whole,
    expert_gate,  // These three are a slice of experts that the model has stacked.
    expert_up,
    expert_down,
    stacked_gate_up,  // These two are stacked from the model's experts.
    stacked_down,
  };

  Kind kind = Kind::missing;
  uint32_t tensor = 0;  // Its position in the model; or for a stacked one, in `Pairing::experts`.
  uint32_t expert = 0;

  bool operator==(const Origin&) const = default;
};

// The positions of one layer's tensors in the model, by expert: gate and up, or down alone.
using Experts = std::map<uint64_t, std::array<std::optional<uint32_t>, 2>>;

struct Pairing {
  std::string prefix;
  std::vector<Origin> origins;  // By position in the base.
  std::vector<Experts> experts;
  std::vector<uint32_t> left_over;  // Under the prefix, but not in the base.
  std::vector<uint32_t> outside;
  std::string conflict;  // A phrase, if two tensors of the model would be one of the base.
  uint64_t found = 0;
  uint64_t found_exactly = 0;
};

// `is_optional` tells the tensors of the base that need not be found. If two prefixes both fit, and
// select different tensors, the result has a conflict.
Pairing pair_tensors(const Catalog& model, const Catalog& base,
                     FunctionRef<bool(uint32_t)> is_optional);

// The name as the pairing sees it: with its component, and without the wrappers' words.
std::string unwrapped_name(const Catalog& catalog, const Entry& entry);
std::string without_wrappers(std::string_view name);

// Whether like= would find all of the base's tensors, and leave nothing but a head over.
bool would_pair(const Catalog& model, const Catalog& base);

}  // namespace stfs::like
