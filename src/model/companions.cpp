#include "model/companions.h"

#include <algorithm>

#include "model/edits.h"
#include "model/file_name.h"
#include "model/load.h"

namespace stfs {
namespace {

// The library whose file the chosen weights lack, if they are a model or an adapter alone.
std::optional<Library> missing_half(const Folder& folder, std::span<const Source* const> weights) {
  const auto count_starting = [&](const std::string& start) {
    return std::ranges::count_if(
        weights, [&](const Source* each) { return each->path().starts_with(start); });
  };
  const auto adapters = count_starting(folder.path_of(adapter_stem));
  if (adapters == 0) return Library::peft;
  return adapters == count_starting(folder.path_of("")) ? std::optional(Library::transformers)
                                                        : std::nullopt;
}

}  // namespace

std::optional<Companion> load_companion(const FolderPtr& folder, const Catalog& model,
                                        EditOptions edits) {
  const std::optional<Library> library = missing_half(*folder, model.sources());
  // These name tensors of the mounted half.
  edits.renames.clear();
  edits.views.clear();
  edits.patches.clear();
  for (const WeightFormat& format : weight_formats()) {
    if (!library || !format.writer) continue;
    const std::string file(format.writer->file_name(*library));
    for (const std::string& name : {file + ".index.json", file}) {
      if (!folder->has(name)) continue;
      try {
        Catalog catalog = apply_edits(
            load_catalog({folder, folder->open(name)}, {.opener = model.options.opener}), edits);
        return Companion{"", *library, std::make_shared<Catalog>(std::move(catalog))};
      } catch (const Error&) {
        // Another file may do.
      }
    }
  }
  return std::nullopt;
}

}  // namespace stfs
