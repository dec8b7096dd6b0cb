// Files of the tree that are not tensors: `.model/`, `.reports/`, and help that uses the model's
// own names. Exports are in export/exports.h.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/unicode.h"
#include "catalog/catalog.h"
#include "catalog/quantised/dequantise.h"
#include "content/generated_file.h"
#include "export/side_files.h"
#include "render/formats.h"
#include "runtime/lazy.h"
#include "tree/hierarchy.h"
#include "tree/options.h"

namespace stfs {

// What the files are made from. It outlives them.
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

  // The first name of the tensor, if this is a later name of a tied tensor.
  std::optional<std::string_view> tied_to(uint32_t tensor) const {
    const Ties& all = ties.get();
    const auto found = all.find(tensor);
    return found == all.end() ? std::nullopt : std::optional(catalog[found->second].name());
  }
};

// The `.model` folder: what the headers say, as text and as JSON.
void add_model_files(const Model& model, GeneratedFiles& files);

// The `.reports` folder: a line about each tensor's values, and a figure of a training run.
void add_reports(const Model& model, GeneratedFiles& files);

// The path of a small slice, as text, that is sure to exist; nothing if no tensor will do.
std::optional<std::string> example_slice(const Model& model);

// One screen of help, whose commands all work in the mount's root.
std::string readme_text(const Model& model, const GeneratedFiles& files);

}  // namespace stfs
