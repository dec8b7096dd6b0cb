#include "export/source_files.h"

#include <filesystem>
#include <unordered_map>

#include "json/document.h"
#include "view/stored_elements.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

std::map<std::string_view, std::string_view> weight_map_of(json::Node index) {
  std::map<std::string_view, std::string_view> files;
  for (const auto& [tensor, file] : index["weight_map"].members()) files[tensor] = file.string();
  return files;
}

}  // namespace

SourceShards group_by_source_file(const ExportPart& part) {
  const Catalog& catalog = *part.catalog;
  SourceShards shards;
  std::unordered_map<const Source*, size_t> numbers;
  for (const WeightFile* file : part.files) {
    numbers.emplace(file->source.get(), shards.size());
    shards.push_back({file, {}});
  }
  if (shards.empty()) return {};
  if (catalog.components[catalog.component_of(*part.files[0])].is_joined) {
    fail(EINVAL, "{}: shard=source cannot keep files that hold pieces of tensors; give a size",
         catalog.path);
  }
  for (const uint32_t tensor : part.tensors) {
    const auto number = numbers.find(&catalog[tensor].home());
    shards[number != numbers.end() ? number->second : 0].second.push_back(tensor);
  }
  std::erase_if(shards, [](const auto& shard) { return shard.second.empty(); });
  return shards;
}

bool is_unchanged(const Catalog& catalog, const WeightFile& file,
                  std::span<const uint32_t> tensors) {
  return file.faithful_count == tensors.size() && std::ranges::all_of(tensors, [&](uint32_t i) {
           return !catalog[i].is_edited() && !catalog[i].is_renamed() &&
                  &catalog[i].source() == file.source.get();
         });
}

std::string relative_name(const Catalog& catalog, const WeightFile& file) {
  const Component& component = catalog.components[catalog.component_of(file)];
  const std::string& path = file.source->path();
  const std::string start = component.folder->path_of("");
  return component.has_index() && path.starts_with(start)
             ? path.substr(start.size())
             : std::filesystem::path(path).filename().string();
}

// Writers count `total_size` in different ways, so it is not judged while no file has changed.
std::optional<std::string> own_index_if_true(const Component& component, const std::string& made,
                                             bool are_files_unchanged) {
  const SourcePtr source = component.folder->open(component.index_name);
  std::string text = source->read_string(0, source->size());
  source->verify();
  const json::Document own(text, source->path()), ours(made, "the export's index");
  const auto size_in = [](const json::Document& index) {
    return index.top()["metadata"]["total_size"].integer();
  };
  if (weight_map_of(own.top()) != weight_map_of(ours.top())) return std::nullopt;
  if (!are_files_unchanged && size_in(own) != size_in(ours)) return std::nullopt;
  return text;
}

ContentPtr make_copy(const Source& source) {
  const Shape shape{source.size()};
  return std::make_shared<TensorContent>(
      Tensor{std::make_shared<StoredElements>(source, 0, Dtype::u8), Layout::row_major(shape)});
}

}  // namespace stfs
