// The options that shape a model. Each edit is a function from catalog to catalog. The short edits
// are in edits.cpp, and the longer ones in edits/.
#pragma once

#include "catalog/catalog.h"
#include "catalog/options.h"

namespace stfs {

class ConfigFollower;

// For an edit that adds or removes tensors: where each earlier one is now.
using NewPositions = std::vector<uint32_t>;
inline constexpr uint32_t no_position = UINT32_MAX;

// The positions of two tensors that have one name.
std::optional<std::pair<uint32_t, uint32_t>> find_clash(const Catalog& catalog);

// Applies the edits that are set, in the order that the manual gives.
Catalog apply_edits(Catalog catalog, const EditOptions& options);

// Applies include= and exclude=. A finding about omitted tensors becomes a mere warning if the
// filters would not have kept those tensors.
Catalog filter(Catalog catalog, const EditOptions& options);

// Applies rename=FROM:TO. The first rule that matches a name counts. A rule that matches no name is
// an error, and so is a clash of names.
Catalog rename(Catalog catalog, std::span<const RenameRule> rules);

// What strip= and rename= make of a name.
std::function<std::string(std::string_view)> new_names_under(const EditOptions& options);

// Applies define=. Every rule sees the tensors as they were before any, and the parts disappear.
NewPositions apply_definitions(Catalog& catalog, std::span<const DefineRule> rules);

// Applies one layers=. A layer that is repeated shows the same tensors under each of its numbers.
NewPositions apply_layers(Catalog& catalog, const LayersRule& rule, ConfigFollower& follower);

// Applies set=. Where two rules meet, the later counts.
Catalog apply_sets(Catalog catalog, std::span<const SetRule> rules);

// The entries that the filters took out, under the names that strip= and rename= would have given
// them. One whose name is now another tensor's is not among them.
std::vector<Entry> removed_under_new_names(Catalog& catalog, const EditOptions& options);

// Applies view=GLOB:STEPS. The first rule that matches a tensor counts. A rule that matches no
// tensor is an error.
Catalog apply_views(Catalog catalog, std::span<const ViewRule> rules);

}  // namespace stfs
