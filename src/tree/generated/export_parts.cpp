#include "tree/generated/export_parts.h"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>

#include "model/file_name.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

std::string stem_of(const WeightFile& file, const Model& model) {
  const std::string name = fs::path(file.source->path()).filename();
  const std::optional<FileName> known = classify(name, model.options.read.variant);
  return known ? known->stem : "";
}

// A folder's own file names tell which library it is for, if they agree.
Library library_of(const ExportPart& part, const Model& model) {
  std::set<std::string> stems;
  for (const WeightFile* file : part.files) stems.insert(stem_of(*file, model));
  if (!model.catalog.folder || stems.size() != 1) return Library::transformers;
  for (const WeightFormat& format : weight_formats()) {
    for (size_t i = 0; format.writer && i < library_count; ++i) {
      if (stems.contains(fs::path(format.writer->file_names[i]).stem()))
        return static_cast<Library>(i);
    }
  }
  return Library::transformers;
}

// Two for each component: the model, and its adapter.
std::vector<ExportPart> divide(const Model& model) {
  const Catalog& catalog = model.catalog;
  const std::shared_ptr<const Catalog> borrowed(std::shared_ptr<void>(), &catalog);
  std::vector<ExportPart> parts;
  std::set<const Source*> adapter_files;
  for (const Component& component : catalog.components) {
    parts.resize(parts.size() + 2, {borrowed, component.path});
    for (const WeightFile& file : catalog.files_of(component)) {
      const bool is_adapter = catalog.folder && stem_of(file, model) == adapter_stem;
      if (is_adapter) adapter_files.insert(file.source.get());
      parts[parts.size() - (is_adapter ? 1 : 2)].files.push_back(&file);
    }
  }
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const bool is_adapter = !adapter_files.empty() && adapter_files.contains(&catalog[i].home());
    parts[2 * catalog[i].component() + (is_adapter ? 1 : 0)].tensors.push_back(i);
  }
  for (ExportPart& part : parts) part.library = library_of(part, model);
  return parts;
}

}  // namespace

std::vector<ExportPartPtr> export_parts(const Model& model) {
  std::vector<ExportPart> parts = divide(model);
  if (model.catalog.size() == 0) {
    parts = {{parts[0].catalog, "", parts[parts[0].files.empty() ? 1 : 0].library, parts[0].files}};
  } else {
    std::erase_if(parts, [](const ExportPart& part) { return part.tensors.empty(); });
  }
  for (const auto& [folder, library, catalog] : model.side.companions) {
    ExportPart& part = parts.emplace_back(ExportPart{catalog, folder, library});
    for (const WeightFile& file : catalog->files) part.files.push_back(&file);
    part.tensors.resize(catalog->size());
    std::iota(part.tensors.begin(), part.tensors.end(), 0);
  }

  std::vector<ExportPartPtr> shared;
  for (ExportPart& part : parts) {
    const bool is_mounted = part.catalog.get() == &model.catalog;
    part.most_bytes = is_mounted ? model.totals.bytes : part.catalog->add_up().bytes;
    part.tensors.shrink_to_fit();
    if (model.options.exports.tied_once) {
      const Ties own = is_mounted ? Ties() : find_ties(*part.catalog);
      const Ties& all = is_mounted ? model.ties.get() : own;
      for (const uint32_t tensor : part.tensors) {
        if (const auto tie = all.find(tensor); tie != all.end()) part.ties.insert(*tie);
      }
    }
    shared.push_back(std::make_shared<const ExportPart>(std::move(part)));
  }
  return shared;
}

}  // namespace stfs
