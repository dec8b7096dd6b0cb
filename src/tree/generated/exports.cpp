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
#include "format/formats.h"
#include "model/file_name.h"
#include "model/side_files.h"
#include "view/stored_elements.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// What goes into one file of weights: the catalog's tensors in one folder of the mount.
struct Part {
  std::string folder;
  const Component* component;
  std::vector<uint32_t> tensors;
};
using PartPtr = std::shared_ptr<const Part>;

std::vector<PartPtr> parts_of(const Catalog& catalog) {
  const std::vector<Component>& components = catalog.components;
  std::map<std::string, Part> by_folder;
  std::vector<Part*> by_component(components.size());
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const uint16_t component = catalog[i].component();
    Part*& part = by_component[component];
    if (part == nullptr) part = &by_folder[components[component].path];
    part->component = &components[component];
    part->tensors.push_back(i);
  }
  if (by_folder.empty()) by_folder[""].component = &components.front();

  std::vector<PartPtr> parts;
  for (auto& [folder, part] : by_folder) {
    part.folder = folder;
    parts.push_back(std::make_shared<const Part>(std::move(part)));
  }
  return parts;
}

// A folder's own file names tell which library it is for, if they agree.
Library library_of(const Model& model, const Part& part) {
  std::set<std::string> stems;
  for (const WeightFile& file : model.catalog.files_of(*part.component)) {
    const std::string name = fs::path(file.source->path()).filename();
    const std::optional<FileName> source = classify(name, model.options.read.variant);
    stems.insert(source ? source->stem : "");
  }
  if (!model.catalog.folder || stems.size() != 1) return Library::transformers;
  for (const WeightFormat& format : weight_formats()) {
    for (size_t i = 0; format.writer && i < library_count; ++i) {
      if (stems.contains(fs::path(format.writer->file_names[i]).stem()))
        return static_cast<Library>(i);
    }
  }
  return Library::transformers;
}

// The first file to have a key decides its value.
MetadataView metadata_of(const Model& model, const Part& part) {
  MetadataView metadata;
  for (const WeightFile& file : model.catalog.files_of(*part.component)) {
    if (!model.options.edit.filters()) metadata.insert(file.metadata.begin(), file.metadata.end());
  }
  // transformers wants to be told, and the others mean that the tensors are laid out differently.
  if (!is_one_of(metadata["format"], {"tf", "flax", "mlx"})) metadata["format"] = "pt";
  return metadata;
}

std::string_view unsupported_reason(const Entry& entry, const FormatWriter& writer) {
  return writer.unsupported_reason(entry.name(), entry.dtype(), entry.shape());
}

ContentPtr make_weights(const Model& model, const Part& part, const FormatWriter& writer) {
  const Catalog& catalog = model.catalog;
  const auto held = std::make_shared<std::vector<uint32_t>>(part.tensors);
  std::erase_if(*held, [&](uint32_t i) { return !unsupported_reason(catalog[i], writer).empty(); });
  const auto tensor_at = [&catalog, held](size_t i) {
    const Entry& entry = catalog[(*held)[i]];
    return NamedTensor{entry.name(), entry.tensor()};
  };
  return writer.write({held->size(), tensor_at}, metadata_of(model, part));
}

ContentPtr make_side_file(const Source& source) {
  const Shape shape{source.size()};
  return std::make_shared<TensorContent>(
      Tensor{std::make_shared<StoredElements>(source, 0, Dtype::u8), Layout::row_major(shape)});
}

// The files of one format.
class Export {
 public:
  Export(const Model& model, const WeightFormat& format, GeneratedFiles& files)
      : model_(model),
        writer_(*format.writer),
        root_(fs::path(".virtual/export") / format.name),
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
    const std::string_view name =
        writer_.file_names[static_cast<size_t>(library_of(model_, *part))];
    add(fs::path(part->folder) / name, made_once([model = model_, part, &writer = writer_] {
          return make_weights(model, *part, writer);
        }));
    for (const uint32_t tensor : part->tensors) {
      const Entry& entry = model_.catalog[tensor];
      const std::string_view reason = unsupported_reason(entry, writer_);
      if (reason.empty()) continue;
      omissions_[part->folder] += fmt::format("{}: {}\n", printable(entry.name()), reason);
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

  const Model& model_;
  const FormatWriter& writer_;
  fs::path root_;
  GeneratedFiles& files_;
  std::set<fs::path> taken_;
  std::map<fs::path, std::string> omissions_;  // By folder.
};

}  // namespace

void add_exports(const Model& model, GeneratedFiles& files) {
  const Catalog& catalog = model.catalog;
  const std::vector<PartPtr> parts = parts_of(catalog);
  const SideFiles side = model.options.edit.filters() ? SideFiles() : open_side_files(catalog);
  for (const WeightFormat& format : weight_formats()) {
    if (format.writer) Export(model, format, files).add_all(parts, side);
  }
}

}  // namespace stfs
