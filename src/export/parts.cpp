#include "export/parts.h"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>
#include <unordered_map>

#include "discover/file_name.h"
#include "export/side_file_rules.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

std::string stem_of(const WeightFile& file, const Exportable& model) {
  const std::string name = fs::path(file.source->path()).filename();
  const std::optional<FileName> known = classify(name, model.catalog.options.variant);
  return known ? known->stem : "";
}

std::optional<Library> library_that_loads(std::string_view stem) {
  for (const WeightFormat& format : weight_formats()) {
    for (size_t i = 0; format.writer && i < library_count; ++i) {
      if (stem == fs::path(format.writer->file_names[i]).stem()) return static_cast<Library>(i);
    }
  }
  return std::nullopt;
}

// The stem of the part that a file belongs to; empty for its component's main part.
std::string stem_of_part(const WeightFile& file, const Component& component, bool has_loaders_file,
                         const Exportable& model) {
  std::string stem = stem_of(file, model);
  // Speech models have an adapter.LANGUAGE.safetensors for each language.
  const bool is_adapter = stem == adapter_stem || stem.starts_with("adapter.");
  const bool is_apart = (has_loaders_file && !library_that_loads(stem)) ||
                        component.is_named_for_its_file || is_consolidated(stem) ||
                        (model.catalog.folder && is_adapter);
  return is_apart ? stem : "";
}

// A folder's own file names tell which library it is for, if they agree.
void choose_name(ExportPart& part, const Exportable& model) {
  std::set<std::string> stems;
  for (const WeightFile* file : part.files) stems.insert(stem_of(*file, model));
  if (!model.catalog.folder || stems.size() != 1) return;
  if (const std::optional<Library> library = library_that_loads(*stems.begin())) {
    part.library = *library;
    part.own_stem.clear();
  }
}

// A module of sentence-transformers that is no transformer, such as a Dense head.
bool is_small_module(const Component& component, const Catalog& catalog) {
  return !component.path.empty() && catalog.folder && catalog.folder->has("modules.json") &&
         !component.folder->has("sentence_bert_config.json");
}

std::vector<ExportPart> divide(const Exportable& model) {
  const Catalog& catalog = model.catalog;
  const std::shared_ptr<const Catalog> borrowed(std::shared_ptr<void>(), &catalog);
  std::vector<ExportPart> parts;
  std::vector<size_t> first_part;  // Of each component.
  std::unordered_map<const Source*, size_t> part_of_file;
  for (const Component& component : catalog.components) {
    const std::string folder = component.is_named_for_its_file
                                   ? fs::path(component.path).parent_path().string()
                                   : component.path;
    std::map<std::string, size_t> part_of_stem;
    first_part.push_back(parts.size());
    // No loader would have read an extra such as value_head.safetensors as a part of that file.
    const bool has_loaders_file =
        catalog.folder && !component.has_index() && is_models_own(*component.folder) &&
        std::ranges::any_of(catalog.files_of(component), [&](const WeightFile& file) {
          return library_that_loads(stem_of(file, model)).has_value();
        });
    for (const WeightFile& file : catalog.files_of(component)) {
      const auto [known, is_new] = part_of_stem.try_emplace(
          stem_of_part(file, component, has_loaders_file, model), parts.size());
      if (is_new) parts.push_back({borrowed, folder, Library::transformers, known->first});
      parts[known->second].is_one_of_several = component.is_named_for_its_file;
      parts[known->second].is_small_module = is_small_module(component, catalog);
      parts[known->second].files.push_back(&file);
      part_of_file[file.source.get()] = known->second;
    }
    if (part_of_stem.empty()) parts.push_back({borrowed, folder});  // A patch has added it.
  }
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const auto part = part_of_file.find(&catalog[i].home());
    parts[part != part_of_file.end() ? part->second : first_part[catalog[i].component()]]
        .tensors.push_back(i);
  }
  for (ExportPart& part : parts) choose_name(part, model);
  return parts;
}

}  // namespace

std::string ExportPart::file_name(const WeightFormat& format) const {
  const fs::path usual = format.writer->file_name(library);
  if (own_stem.empty()) return usual;
  const bool is_pytorch = usual.extension() == ".bin";
  const fs::path stored = fs::path(files.front()->source->path()).extension();
  if (stored.native().size() > 1 && format_with_extension(stored.native().substr(1)) == &format)
    return own_stem + stored.string();
  // These two are the names that Mistral's loader looks for.
  if (own_stem == "consolidated" && is_pytorch) return "consolidated.00.pth";
  if (own_stem == "consolidated.00" && !is_one_of_several) return "consolidated.safetensors";
  return own_stem + usual.extension().string();
}

bool ExportPart::may_be_sharded(const WeightFormat& format) const {
  if (library == Library::diffusers) return format.name == "safetensors";
  return library == Library::transformers && !is_small_module && !own_stem.starts_with("adapter");
}

std::vector<ExportPartPtr> export_parts(const Exportable& model) {
  std::vector<ExportPart> parts = divide(model);
  if (model.catalog.size() == 0) {
    parts.resize(1);
    parts[0].folder.clear();
  } else {
    std::erase_if(parts, [](const ExportPart& part) { return part.tensors.empty(); });
  }
  for (const auto& [folder, library, own_stem, catalog] : model.side.companions) {
    ExportPart& part = parts.emplace_back(ExportPart{catalog, folder, library, own_stem});
    for (const WeightFile& file : catalog->files) part.files.push_back(&file);
    part.tensors.resize(catalog->size());
    std::iota(part.tensors.begin(), part.tensors.end(), 0);
  }

  std::vector<ExportPartPtr> shared;
  for (ExportPart& part : parts) {
    const bool is_mounted = part.catalog.get() == &model.catalog;
    part.most_bytes = is_mounted ? model.totals.bytes : part.catalog->add_up().bytes;
    part.tensors.shrink_to_fit();
    if (model.options.tied_once) {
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
