#include "model/side_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/limits.h"
#include "model/file_name.h"
#include "model/quantised/settings.h"
#include "model/shard_index.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// Each holds a descriptor for as long as the mount lasts.
constexpr size_t most_side_files = 1000;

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

// Relative to the top: the components' own, a pipeline's schedulers, tokenizers, and modules.
std::set<fs::path> folders_of(const Catalog& catalog) {
  const Folder& top = *catalog.folder;
  std::set<fs::path> folders{"", "additional_chat_templates"};
  const auto add = [&](const fs::path& folder) {
    if (!folder.native().starts_with('.')) folders.insert(folder);
  };
  for (const Component& component : catalog.components) {
    add(fs::path(component.folder->path()).lexically_relative(top.path()));
  }
  const bool is_pipeline = top.has("model_index.json");
  for (const Folder::Item& item : sorted_items(top)) {
    // A processor saves each further tokenizer under its attribute's name, as in qformer_tokenizer.
    if (is_pipeline || lower_case(item.name).find("tokenizer") != item.name.npos) add(item.name);
  }
  if (top.kind_of("modules.json") != Folder::Kind::file) return folders;
  try {
    for (const std::string& name : read_module_folders(top)) add(name);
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

std::optional<Dtype> dequantised_in(const Folder& folder, const Catalog& catalog) {
  for (const Component& component : catalog.components) {
    if (component.dequantised_to && fs::path(component.folder->path_of("")) == folder.path_of(""))
      return component.dequantised_to;
  }
  return std::nullopt;
}

// A name in a folder is shown only if the readers could list that folder and those above it.
std::string masked_path(FolderPtr folder, const fs::path& path,
                        std::span<const Source* const> weights) {
  fs::path shown;
  for (const fs::path& part : path) {
    if (!folder->is_shareable(weights)) return shown / "*";
    shown /= part;
    folder = folder->subfolder(part.native());
  }
  return shown;
}

}  // namespace

bool is_side_file_name(const std::string& name) {
  const std::string lower = lower_case(name);
  if (lower.starts_with('.') || lower.find(".index.") != lower.npos || classify(name, ""))
    return false;
  const std::string extension = fs::path(lower).extension();
  return lower.starts_with("tokenizer.model") ||
         is_one_of(extension, {".json", ".yaml", ".yml", ".txt", ".jinja", ".model", ".tiktoken",
                               ".spm", ".vocab", ".bpe", ".codes", ".tokenizer"});
}

bool SideFiles::answers(const Finding& finding) const {
  for (const Companion& companion : companions) {
    for (const WeightFile& file : companion.catalog->files) {
      if (file.source->path() == finding.file) return true;
    }
  }
  return false;
}

SideFiles open_side_files(const Catalog& catalog, const EditOptions& edits) {
  SideFiles side;
  if (!catalog.folder) return side;
  const std::vector<const Source*> weights = catalog.sources();
  // A loose tensor may be called "encoder.model".
  const auto holds_tensors = [&](const std::string& path) {
    return std::ranges::count(weights, path, &Source::path) > 0;
  };
  for (const fs::path& place : folders_of(catalog)) {
    const FolderPtr folder =
        place.empty() ? catalog.folder : catalog.folder->subfolder(place.native());
    const auto omit = [&](const std::string& name, std::string_view reason) {
      side.omissions.insert(
          fmt::format("{}: {}", masked_path(catalog.folder, place / name, weights), reason));
    };
    std::optional<Dtype> dequantised_to = dequantised_in(*folder, catalog);
    if (std::optional<Companion> companion = load_companion(folder, edits, weights)) {
      companion->folder = place;
      if (!dequantised_to) dequantised_to = dequantised_in(*folder, *companion->catalog);
      side.companions.push_back(std::move(*companion));
    }

    for (const Folder::Item& item : sorted_items(*folder)) {
      const std::string& name = item.name;
      if (item.kind == Folder::Kind::folder && !item.is_link) continue;
      if (name.ends_with(".py") && !name.starts_with('.')) {
        omit(name, "Python code is never exported; copy it if the model needs trust_remote_code");
      }
      if (!is_side_file_name(name) || holds_tensors(folder->path_of(name))) continue;
      if (dequantised_to && std::ranges::count(quantised::settings_files, name) > 0) continue;
      if (side.files.size() == most_side_files) {
        side.omissions.insert(fmt::format("side files after the first {}", most_side_files));
        return side;
      }
      try {
        side.files.push_back(
            {place / name, open_side_file(*folder, name, weights), dequantised_to});
      } catch (const Error& error) {
        omit(name, error.what());
      }
    }
  }
  return side;
}

}  // namespace stfs
