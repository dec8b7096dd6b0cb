// Files of the tree that are not tensors: `.model/`, reports and exports.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/unicode.h"
#include "catalog/catalog.h"
#include "catalog/quantised/dequantise.h"
#include "catalog/ties.h"
#include "content/generated_file.h"
#include "export/side_files.h"
#include "render/results.h"
#include "runtime/lazy.h"
#include "tree/hierarchy.h"
#include "tree/options.h"

namespace stfs {

// What they are made from. It outlives them.
struct Model {
  const Catalog& catalog;
  const TreeOptions& options;
  const Totals& totals;
  const Hierarchy& hierarchy;
  const Lazy<Ties>& ties;
  const SideFiles& side;
  Results& results;

  // Empty unless the model is quantised, and is shown as it is stored.
  std::string dequantise_hint() const {
    const Decodability state =
        options.edit.dequantise ? Decodability::not_quantised : decodability_of(catalog);
    if (state == Decodability::not_quantised) return "";
    std::string hint = "The model is quantised, and is shown as it is stored";
    if (state == Decodability::refused)
      hint += "; it cannot be decoded, and 'safetensors-fs check' says why";
    hint += state == Decodability::decodable ? "; -o dequantize gives real values." : ".";
    for (const std::string& sentence : catalog.unknown_values())
      hint += " Here " + printable(sentence) + '.';
    return hint;
  }

  // The first name of the tensor, if this is a later one.
  std::optional<std::string_view> tied_to(uint32_t tensor) const {
    const Ties& all = ties.get();
    const auto found = all.find(tensor);
    return found == all.end() ? std::nullopt : std::optional(catalog[found->second].name());
  }
};

}  // namespace stfs
