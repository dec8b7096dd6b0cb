#include "model/side_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/limits.h"
#include "model/file_name.h"
#include "model/shard_index.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// Each holds a descriptor for as long as the mount lasts.
constexpr size_t most_side_files = 1000;

bool is_side_file_name(const std::string& name) {
  const std::string lower = lower_case(name);
  if (lower.starts_with('.') || lower.find(".index.") != lower.npos || classify(name, ""))
    return false;
  const std::string extension = fs::path(lower).extension();
  return lower.starts_with("tokenizer.model") ||
         is_one_of(extension, {".json", ".yaml", ".yml", ".txt", ".jinja", ".model", ".tiktoken",
                               ".spm", ".vocab", ".bpe", ".codes", ".tokenizer"});
}

// A folder that cannot be listed has none.
std::vector<Folder::Item> sorted_items(const Folder& folder) {
  try {
    std::vector<Folder::Item> items = folder.list();
    std::ranges::sort(items, {}, &Folder::Item::name);
    return items;
  } catch (const Error&) {
    return {};
  }
}

// Relative to the top: the components' own, a pipeline's schedulers and tokenizers, and modules.
std::set<fs::path> folders_of(const Catalog& catalog) {
  const Folder& top = *catalog.folder;
  std::set<fs::path> folders{"", "additional_chat_templates"};
  const auto add = [&](const fs::path& folder) {
    if (!folder.native().starts_with('.')) folders.insert(folder);
  };
  for (const Component& component : catalog.components) {
    add(fs::path(component.folder->path()).lexically_relative(top.path()));
  }
  if (top.has("model_index.json")) {
    for (const Folder::Item& item : sorted_items(top)) add(item.name);
  }
  if (top.kind_of("modules.json") != Folder::Kind::file) return folders;
  try {
    for (const std::string& name : read_module_folders(*top.open("modules.json"))) add(name);
  } catch (const Error&) {
    // Had the model needed it, loading would have failed already.
  }
  return folders;
}

// Fails with the reason for leaving it out.
SourcePtr open_side_file(const Folder& folder, const std::string& name,
                         std::span<const Source* const> weights) {
  SourcePtr source;
  try {
    source = folder.open_if_shareable(name, weights);
  } catch (const Error& error) {
    fail(error.code(), "{}", std::generic_category().message(error.code()));
  }
  // One reason for every refusal, so that a planted link tells nothing about its target.
  if (!source) fail(EACCES, "it is not a file that every reader of this mount could read");
  if (source->size() > max_header_size) fail(EFBIG, "it is over 256 MiB");
  return source;
}

}  // namespace

SideFiles open_side_files(const Catalog& catalog) {
  SideFiles side;
  if (!catalog.folder) return side;
  std::vector<const Source*> weights;
  for (const WeightFile& file : catalog.files) weights.push_back(file.source.get());

  for (const fs::path& place : folders_of(catalog)) {
    const FolderPtr folder =
        place.empty() ? catalog.folder : catalog.folder->subfolder(place.native());
    for (const auto& [name, kind, is_link] : sorted_items(*folder)) {
      if (!is_side_file_name(name) || (kind == Folder::Kind::folder && !is_link)) continue;
      if (side.files.size() == most_side_files) {
        side.omissions.insert(fmt::format("side files after the first {}", most_side_files));
        return side;
      }
      try {
        side.files.push_back({place / name, open_side_file(*folder, name, weights)});
      } catch (const Error& error) {
        const fs::path shown = place / (folder->is_public() ? name : "*");
        side.omissions.insert(fmt::format("{}: {}", shown.string(), error.what()));
      }
    }
  }
  return side;
}

}  // namespace stfs
