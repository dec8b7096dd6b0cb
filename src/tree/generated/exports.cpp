#include "tree/generated/exports.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>

#include "base/text.h"
#include "base/unicode.h"
#include "content/joined.h"
#include "format/pytorch/writer.h"
#include "format/safetensors/writer.h"
#include "model/file_name.h"
#include "model/side_files.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// What goes into one file of weights: the catalog's tensors in one folder of the mount.
struct Part {
  std::string folder;
  std::vector<uint32_t> tensors;
};
using PartPtr = std::shared_ptr<const Part>;

std::vector<PartPtr> parts_of(const Catalog& catalog) {
  const std::vector<Component>& components = catalog.checkpoint().components;
  std::map<std::string, Part> by_folder;
  std::vector<Part*> by_component(components.size());
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const uint16_t component = catalog.stored(i).component;
    Part*& part = by_component[component];
    if (part == nullptr) part = &by_folder[components[component].path];
    part->tensors.push_back(i);
  }
  if (by_folder.empty()) by_folder[""];

  std::vector<PartPtr> parts;
  for (auto& [folder, part] : by_folder) {
    part.folder = folder;
    parts.push_back(std::make_shared<const Part>(std::move(part)));
  }
  return parts;
}

// The names that one library looks for, in the order of WeightFormat.
using LoaderNames = std::array<std::string_view, 2>;

constexpr auto loader_names = std::to_array<LoaderNames>({
    {"model.safetensors", "pytorch_model.bin"},
    {"diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"},
    {"adapter_model.safetensors", "adapter_model.bin"},
    {"open_clip_model.safetensors", "open_clip_pytorch_model.bin"},
});

// A folder's own file names tell which library it is for, if they agree.
const LoaderNames& names_for(const Catalog& catalog, const Part& part) {
  const Checkpoint& checkpoint = catalog.checkpoint();
  std::set<std::string> stems;
  for (const WeightFile& file : checkpoint.files) {
    if (checkpoint.components[file.component].path != part.folder) continue;
    const std::string name = fs::path(file.source->path()).filename();
    const std::optional<FileName> source = classify(name, catalog.options().read.variant);
    stems.insert(source ? source->stem : "");
  }
  if (!checkpoint.is_folder || stems.size() != 1) return loader_names[0];
  for (const LoaderNames& names : loader_names) {
    for (const fs::path known : names) {
      if (stems.contains(known.stem())) return names;
    }
  }
  return loader_names[0];
}

// The first file to have a key decides its value.
std::map<std::string_view, std::string_view> metadata_of(const Catalog& catalog, const Part& part) {
  std::map<std::string_view, std::string_view> metadata;
  const Checkpoint& checkpoint = catalog.checkpoint();
  for (const WeightFile& file : checkpoint.files) {
    if (catalog.is_filtered() || checkpoint.components[file.component].path != part.folder)
      continue;
    metadata.insert(file.metadata.begin(), file.metadata.end());
  }
  // transformers wants to be told, and the others mean that the tensors are laid out differently.
  if (!is_one_of(metadata["format"], {"tf", "flax", "mlx"})) metadata["format"] = "pt";
  return metadata;
}

std::string_view unsupported_reason(const Catalog& catalog, uint32_t tensor, WeightFormat format) {
  const StoredTensor& stored = catalog.stored(tensor);
  return format == WeightFormat::safetensors
             ? safetensors_unsupported_reason(stored.name, stored.dtype)
             : pytorch_unsupported_reason(stored.name, stored.dtype, stored.shape());
}

ContentPtr make_weights(const Catalog& catalog, const Part& part, WeightFormat format) {
  const auto held = std::make_shared<std::vector<uint32_t>>(part.tensors);
  std::erase_if(*held, [&](uint32_t i) { return !unsupported_reason(catalog, i, format).empty(); });
  const TensorList tensors{
      held->size(), [&catalog, held](size_t i) {
        const uint32_t tensor = (*held)[i];
        return NamedTensor{catalog.stored(tensor).name, catalog.tensor(tensor)};
      }};
  return format == WeightFormat::safetensors ? make_safetensors(tensors, metadata_of(catalog, part))
                                             : make_pytorch(tensors);
}

ContentPtr make_side_file(const Source& source) {
  const Shape shape{source.size()};
  return std::make_shared<TensorContent>(
      Tensor{&source, 0, Dtype::u8, {}, Layout::row_major(shape)});
}

// The files of one format.
class Export {
 public:
  Export(const Catalog& catalog, WeightFormat format, GeneratedFiles& files)
      : catalog_(catalog),
        format_(format),
        root_(format == WeightFormat::safetensors ? ".virtual/export/safetensors"
                                                  : ".virtual/export/pytorch"),
        files_(files) {}

  void add_all(const std::vector<PartPtr>& parts, const SideFiles& side) {
    for (const PartPtr& part : parts) reserve_folder(part->folder);
    for (const SideFile& file : side.files) reserve_folder(fs::path(file.path).parent_path());
    for (const PartPtr& part : parts) add_weights(part);
    for (const std::string& omission : side.omissions) omissions_[""] += printable(omission) + '\n';
    for (auto& [folder, lines] : omissions_) {
      add(folder / "OMITTED.txt", [text = make_literal(std::move(lines))] { return text; });
    }
    for (const SideFile& file : side.files) {
      add(file.path, [source = file.source] { return make_side_file(*source); });
    }
  }

 private:
  void add_weights(const PartPtr& part) {
    const std::string_view name = names_for(catalog_, *part)[static_cast<size_t>(format_)];
    add(fs::path(part->folder) / name, made_once([&catalog = catalog_, part, format = format_] {
          return make_weights(catalog, *part, format);
        }));
    for (const uint32_t tensor : part->tensors) {
      const std::string_view objection = unsupported_reason(catalog_, tensor, format_);
      if (objection.empty()) continue;
      omissions_[part->folder] +=
          fmt::format("{}: {}\n", printable(catalog_.stored(tensor).name), objection);
    }
  }

  void reserve_folder(fs::path folder) {
    for (; !folder.empty(); folder = folder.parent_path()) taken_.insert(folder);
  }

  // A model may use any name, ours included; the later file then gives way.
  void add(fs::path path, std::function<ContentPtr()> open) {
    while (!taken_.insert(path).second) path.replace_filename("_" + path.filename().string());
    files_.push_back({root_ / path, std::move(open)});
  }

  const Catalog& catalog_;
  WeightFormat format_;
  fs::path root_;
  GeneratedFiles& files_;
  std::set<fs::path> taken_;
  std::map<fs::path, std::string> omissions_;  // By folder.
};

}  // namespace

void add_exports(const Model& model, GeneratedFiles& files) {
  const Catalog& catalog = model.catalog;
  const std::vector<PartPtr> parts = parts_of(catalog);
  const SideFiles side =
      catalog.is_filtered() ? SideFiles() : open_side_files(catalog.checkpoint());
  for (const WeightFormat format : {WeightFormat::safetensors, WeightFormat::pytorch}) {
    Export(catalog, format, files).add_all(parts, side);
  }
}

}  // namespace stfs
