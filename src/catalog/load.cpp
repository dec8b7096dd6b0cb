#include "catalog/load.h"

#include <filesystem>

#include "base/text.h"
#include "catalog/config/follower.h"
#include "catalog/loose/folder.h"
#include "catalog/merge.h"
#include "discover/checkpoint_rules.h"
#include "discover/ollama.h"
#include "distributed/checkpoint.h"
#include "distributed/names.h"
#include "format/formats.h"

namespace stfs {
namespace {

// One file of a distributed checkpoint stands for all of it, and for what lies beside it.
void load_around(Catalog& catalog, const Selection& selection, Loading& loading) {
  merge_selection(catalog, selection, loading);
  catalog.folder = selection.component.folder;
}

void load_file(Catalog& catalog, Location location, Loading& loading) {
  const std::string name = std::filesystem::path(catalog.path).filename();
  if (is_distcp(name) || is_dcp_metadata(name))
    return load_around(catalog, select_dcp_around(location.folder, name), loading);
  if (is_json_text(*location.file)) {
    if (std::optional<ShardIndex> index = ShardIndex::read(*location.file)) {
      Selection selection = select_by_index(location.folder, std::move(*index));
      selection.component.index_name = name;
      return merge_selection(catalog, selection, loading);
    }
    refuse_ollama_manifest(*location.file);
  }
  WeightFile file =
      read_weight_file_or_rank(std::move(location.file), loading.partial, loading.reserve);
  if (!file.shares.empty())
    return load_around(catalog, select_ranks_around(location.folder, name), loading);
  if (holds_pieces(file) || (zero_name(name) && name.find("zero_pp") != name.npos)) {
    loading.findings.warn(
        "{} is one rank's pieces, shown as they are stored; name its folder for whole tensors",
        catalog.path);
  }
  if (!file.part) return add_component(catalog, {"", location.folder}, {&file, 1});

  const FileSet set = set_around(*location.folder, name);
  check_numbering(*location.folder, set, loading.findings);
  merge_selection(catalog, {Component{"", location.folder}, std::nullopt, {set}}, loading);
}

// For a folder that gave no tensors: fails with the likely cause, or returns if none is known.
void explain_emptiness(const Catalog& catalog, const WeightSearch& search, const FileUse& use) {
  std::string example;
  for (const SearchedFolder& searched : search.folders) {
    for (const FoundFile& file : searched.files) {
      const std::string path = searched.folder->path_of(file.item.name);
      if (!example.empty()) continue;
      example = file.foreign_format.empty()
                    ? ", such as " + path
                    : fmt::format(" ({} is there, but {} files cannot be mounted)", path,
                                  file.foreign_format);
    }
  }
  if (use.chosen.empty()) refuse_ollama_store(*catalog.folder, catalog.options);
  if (!use.foreign.empty()) throw Damage(use.foreign.begin()->second.what());
  if (!use.chosen.empty()) return;
  if (catalog.folder->has("data.pkl")) {
    fail(ENOENT, "{} is a PyTorch checkpoint that was unpacked; use the file that it came from",
         catalog.path);
  }
  fail(ENOENT,
       "{} holds no weights: no .safetensors, .sft, .bin, .pt, .pth, .ckpt or .gguf file is in it "
       "or in its direct subfolders, nor a loose tensor (NAME.npy, or raw bytes with user.shape "
       "and user.dtype, which cp -a keeps); name the model's own folder, or the file itself{}",
       catalog.path, example);
}

void load_folder(Catalog& catalog, const ReadOptions& options, Loading& loading) {
  if (catalog.folder->has(export_parts_name)) {
    loading.findings.damage(
        "{} is an export in parts that is not finished; run the jobs that have no K.done in {}",
        catalog.path, catalog.folder->path_of(export_parts_name));
  }
  // If every chosen file proves foreign, the rules get another try without those files.
  std::set<std::string> ignored;
  do {
    for (const auto& [path, foreign] : loading.use.foreign) ignored.insert(path);
    for (const Selection& selection :
         select_weights(catalog.folder, options, ignored, loading.findings)) {
      merge_selection(catalog, selection, loading);
    }
  } while (loading.use.chosen.empty() && loading.use.foreign.size() > ignored.size());

  const WeightSearch search = search_for_weights(catalog.folder, options.variant);
  if (loading.use.chosen.empty()) load_loose_folder(catalog, search, loading);
  if (catalog.entries.empty()) explain_emptiness(catalog, search, loading.use);
  report_unused_files(catalog, search, loading.use);
}

}  // namespace

Catalog load_catalog(Location location, const ReadOptions& options) {
  Catalog catalog;
  catalog.options = options;
  if (!options.opener) {
    catalog.options.opener = std::make_shared<Opener>();
    location = catalog.options.opener->watch(std::move(location));
  }
  Findings findings(catalog.findings, options.partial);
  Loading loading{options.partial, findings};
  if (location.file) {
    catalog.path = location.file->path();
    load_file(catalog, std::move(location), loading);
  } else {
    catalog.path = location.folder->path();
    catalog.folder = location.folder;
    load_folder(catalog, options, loading);
  }

  if (std::ranges::any_of(catalog.components, &Component::may_lack_ranks)) {
    for (const std::string& lack : find_what_config_lacks(catalog))
      findings.damage("{}; the files of the last ranks seem to be missing", lack);
  }
  if (catalog.entries.empty() && findings.saw_damage()) {
    const auto first = std::ranges::find(catalog.findings, Severity::damage, &Finding::severity);
    fail_damaged("no tensor of {} is intact: {}", catalog.path, first->text);
  }
  if (catalog.files.empty()) {
    fail_damaged("{}: the index names no files; download it again", catalog.path);
  }
  return catalog;
}

}  // namespace stfs
