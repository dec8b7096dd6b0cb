#include "export/companions.h"

#include <algorithm>

#include "catalog/edits.h"
#include "catalog/load.h"
#include "discover/file_name.h"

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

// The first of these files that loads, or its index. Null if there is none.
std::shared_ptr<const Catalog> load_first(const FolderPtr& folder,
                                          std::span<const std::string> files, const Catalog& model,
                                          const EditOptions& edits) {
  for (const std::string& file : files) {
    for (const std::string& name : {file + ".index.json", file}) {
      if (!folder->has(name)) continue;
      try {
        return std::make_shared<Catalog>(apply_edits(
            load_catalog({folder, folder->open(name)}, {.opener = model.options.opener}), edits));
      } catch (const Unavailable&) {
        throw;
      } catch (const Error&) {
        // Another file may do.
      }
    }
  }
  return nullptr;
}

}  // namespace

std::vector<Companion> load_companions(const FolderPtr& folder, const Catalog& model,
                                       EditOptions edits) {
  std::vector<Companion> companions;
  if (!edits.adapters.empty()) return companions;  // A loader would apply an adapter once more.
  if (!edits.like.empty()) return companions;      // They would be the base's own weights.
  // A second copy of the model has other tensor names, so it would escape any edit that
  // goes by names.
  const bool edits_by_name = edits.goes_by_names();
  const auto is_consolidated_here = [start = folder->path_of("consolidated")](const Source* file) {
    return file->path().starts_with(start);
  };
  if (!edits_by_name && folder->has("params.json") &&
      std::ranges::none_of(model.sources(), is_consolidated_here)) {
    const std::array<std::string, 1> files{"consolidated.safetensors"};
    if (auto catalog = load_first(folder, files, model, edits))
      companions.push_back({"", Library::transformers, "consolidated", std::move(catalog)});
  }

  const std::optional<Library> library = missing_half(*folder, model.sources());
  if (!library) return companions;
  // These edits name tensors of the mounted half.
  edits.averaged.clear();
  edits.renames.clear();
  edits.added.clear();
  edits.views.clear();
  edits.patches.clear();
  edits.definitions.clear();
  edits.sets.clear();
  edits.is_for_companion = true;
  std::vector<std::string> files;
  for (const WeightFormat& format : weight_formats()) {
    if (format.writer) files.emplace_back(format.writer->file_name(*library));
  }
  if (auto catalog = load_first(folder, files, model, edits))
    companions.push_back({"", *library, "", std::move(catalog)});
  return companions;
}

}  // namespace stfs
