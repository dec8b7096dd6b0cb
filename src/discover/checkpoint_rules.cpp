#include "discover/checkpoint_rules.h"

#include <filesystem>
#include <map>

#include "base/limits.h"
#include "base/text.h"
#include "discover/ollama.h"
#include "distributed/names.h"
#include "io/config.h"

namespace stfs {
namespace {

constexpr std::string_view accelerates_prefix = "pytorch_model_fsdp_";

Selection selection_of(const FolderPtr& folder, CheckpointKind kind,
                       std::vector<std::string> files) {
  return {
      .component = Component{"", folder}, .sets = {FileSet{"", std::move(files)}}, .kind = kind};
}

std::vector<Selection> just(Selection selection) {
  std::vector<Selection> one;
  one.push_back(std::move(selection));
  return one;
}

template <class Predicate>
std::vector<std::string> only(std::span<const std::string> files, Predicate matches) {
  std::vector<std::string> kept;
  std::ranges::copy_if(files, std::back_inserter(kept), matches);
  return kept;
}

std::vector<std::string> files_in(const Folder& folder) {
  std::vector<std::string> names;
  try {
    for (Folder::Item& item : folder.survey(SIZE_MAX)) {
      if (item.kind != Folder::Kind::folder) names.push_back(std::move(item.name));
    }
  } catch (const Error& error) {
    fail(error.code(), "cannot list {}: {}", folder.path(), error.what());
  }
  std::ranges::sort(names, natural_less);
  return names;
}

[[noreturn]] void refuse_nameless_pieces(const Folder& folder, std::string_view data_file) {
  fail_damaged(
      "{} is missing, and without it the pieces in {} and its fellows have no names. It is written "
      "last, so the save may not have finished; and 'cp *' leaves it behind",
      folder.path_of(dcp_metadata_name), data_file);
}

std::vector<Selection> select_dcp(const FolderPtr& folder, std::span<const std::string> files) {
  std::vector<std::string> names = only(files, is_dcp_metadata);
  const auto data_file = std::ranges::find_if(files, is_distcp);
  // Other programs write a .metadata too.
  if (data_file == files.end() && std::ranges::any_of(files, [](const std::string& name) {
        return classify(name, "") && name != "common.pt";
      }))
    return {};
  if (names.empty() && data_file != files.end()) refuse_nameless_pieces(*folder, *data_file);
  if (names.empty()) return {};
  if (names.size() > 1 && std::ranges::count(names, dcp_metadata_name) > 0) {
    fail_damaged("{} mixes two saves: it has both .metadata and {}; remove the older",
                 folder->path(), names.back());
  }
  return just(selection_of(folder, CheckpointKind::dcp, std::move(names)));
}

std::vector<Selection> select_zero(const FolderPtr& folder, std::span<const std::string> files) {
  std::map<std::string, std::vector<std::string>> parts;
  bool has_ranks = false;
  for (const std::string& file : files) {
    const std::optional<ZeroName> name = zero_name(file);
    if (name) parts[name->tensor_parallel_rank].push_back(file);
    has_ranks |= name && name->rank;
  }
  if (!has_ranks) return {};
  for (const std::string& file : files) {
    if (!file.ends_with("_states.pt") ||
        !(file.starts_with("layer_") || file.starts_with("expert_")))
      continue;
    fail(ENOTSUP,
         "{} is a layer of a pipeline or an expert, whose place in ZeRO's partitions is not known "
         "here; name one file to see it as it is stored",
         folder->path_of(file));
  }
  std::vector<Selection> selections;
  for (auto& [part, names] : parts) {
    selections.push_back(selection_of(folder, CheckpointKind::zero, std::move(names)));
    if (parts.size() > 1) selections.back().component.path = part;
  }
  return selections;
}

// verl's and accelerate's names. The rules for ordinary files would choose these too, but only in
// the folder that was named.
std::vector<Selection> select_ranks(const FolderPtr& folder, std::span<const std::string> files) {
  std::vector<FileName> ranks;
  for (const std::string& name : files) {
    const bool is_rank =
        (name.starts_with("model_world_size_") || name.starts_with(accelerates_prefix)) &&
        number_after("rank", name);
    if (!is_rank && !safetensors_rank_in(name)) continue;
    if (std::optional<FileName> file = classify(name, "")) ranks.push_back(std::move(*file));
  }
  if (ranks.empty()) return {};
  return just({.component = Component{"", folder}, .sets = group_into_sets(ranks)});
}

// Files of plain tensors, as a pipeline's stages write, say this nowhere but in their names.
void check_named_world(const Selection& selection, Findings& findings) {
  std::set<std::string_view> present;
  for (const FileSet& set : selection.sets) present.insert(set.files.begin(), set.files.end());
  std::set<std::string> families;
  for (const std::string_view name : present) {
    const auto world = number_after("world_size", name);
    const auto rank = number_after("rank", name);
    if (!world || !rank || !families.insert(rank->family()).second) continue;
    check_shard_count(selection.component.folder->path_of(name), world->number);
    for (uint64_t other = 0; other < world->number; ++other) {
      if (present.contains(rank->with(other))) continue;
      findings.damage(
          "{} is missing: {} is from a world of {}; copy that rank's file, or remove what another "
          "save left",
          selection.component.folder->path_of(rank->with(other)), name, world->number);
    }
  }
}

std::vector<Selection> select_here(const FolderPtr& folder, std::span<const std::string> files) {
  for (const auto select : {select_dcp, select_zero, select_ranks}) {
    if (std::vector<Selection> found = select(folder, files); !found.empty()) return found;
  }
  return {};
}

// The subfolder that holds a trainer's newest checkpoint; empty if nothing names one.
std::string subfolder_pointed_to(const Folder& folder, Findings& findings) {
  std::string of_accelerate = fmt::format("{}0", accelerates_prefix);
  if (folder.kind_of(of_accelerate) == Folder::Kind::folder) return of_accelerate;
  for (const std::string_view pointer : {"latest", "latest_checkpointed_iteration.txt"}) {
    const Folder::Item item = folder.examine(pointer);
    if (item.kind != Folder::Kind::file || item.size > 4 * KiB) continue;
    const std::string path = folder.path_of(pointer);
    const auto file = folder.open(pointer);
    refuse_ollama_manifest(*file);  // Its usual tag is "latest" too.
    const std::string text = read_text_file(*file, "text");
    const std::string tag = clean_relative_path(trim(text), path);
    std::vector<std::string> names{tag};
    if (pointer != "latest" && tag != "release")
      names = {fmt::format("iter_{:0>7}", tag), fmt::format("global_step_{}/actor", tag),
               "global_step_" + tag};
    for (const std::string& name : names) {
      if (!name.empty() && folder.kind_of(name) == Folder::Kind::folder) return name;
    }
    findings.damage(
        "{} names the checkpoint {}, which is not there; name a checkpoint's own folder", path,
        quote(names.front()));
  }
  return "";
}

FolderPtr folder_with_config(const FolderPtr& pieces, const FolderPtr& top) {
  for (const FolderPtr& folder : {pieces, pieces->subfolder("huggingface"), top}) {
    if (folder->has("config.json")) return folder;
  }
  return nullptr;
}

}  // namespace

std::vector<Selection> select_checkpoint(const FolderPtr& folder,
                                         std::span<const std::string> files, Findings& findings) {
  std::vector<Selection> found = select_here(folder, files);
  if (const std::string name = found.empty() ? subfolder_pointed_to(*folder, findings) : "";
      !name.empty()) {
    const FolderPtr below = folder->subfolder(name);
    found = select_here(below, files_in(*below));
    if (found.empty() && below->has("mp_rank_00_model_states.pt")) {
      findings.warn(
          "{} has none of ZeRO's partitions, so its files are shown as they are stored; like=BASE "
          "makes a model of them",
          below->path());
    }
  }
  for (Selection& selection : found) {
    check_named_world(selection, findings);
    selection.config_folder = folder_with_config(selection.component.folder, folder);
  }
  return found;
}

Selection select_dcp_around(const FolderPtr& folder, const std::string& name) {
  std::vector<std::string> names;
  if (name == dcp_metadata_name || (is_distcp(name) && folder->has(dcp_metadata_name))) {
    names.emplace_back(dcp_metadata_name);
  } else if (!folder->is_remote()) {
    names = only(files_in(*folder), [](const std::string& each) {
      return is_dcp_metadata(each) && each != dcp_metadata_name;
    });
  } else {
    const NumberedName pattern{"__", 0, 0, ".metadata"};
    while (names.size() <= max_shards && folder->has(pattern.with(names.size())))
      names.push_back(pattern.with(names.size()));
  }
  if (names.empty()) refuse_nameless_pieces(*folder, name);
  Selection selection = selection_of(folder, CheckpointKind::dcp, std::move(names));
  selection.config_folder = folder_with_config(folder, folder);
  return selection;
}

Selection select_ranks_around(const FolderPtr& folder, const std::string& name) {
  std::vector<std::string> names;
  const std::optional<NumberedName> own = rank_in(name);
  if (own && !folder->is_remote()) {
    names = only(files_in(*folder), [&](const std::string& other) {
      const std::optional<NumberedName> rank = rank_in(other);
      return rank && rank->family() == own->family();
    });
  } else if (own) {  // A server may list no folder.
    for (uint64_t rank = 0; rank <= max_shards; ++rank) {
      if (folder->has(own->with(rank))) {
        names.push_back(own->with(rank));
      } else if (rank > own->number) {
        break;
      }
    }
  }
  if (names.empty()) names.push_back(name);
  Selection selection = selection_of(folder, CheckpointKind::none, std::move(names));
  selection.config_folder = folder_with_config(folder, folder);
  return selection;
}

bool is_saved_whole(const FileName& file) {
  return has_name_of_a_model(file) && !safetensors_rank_in(file.name);
}

void drop_ranks_that_are_not_the_model(std::vector<FileName>& files) {
  if (std::ranges::any_of(files, is_saved_whole))
    std::erase_if(files, [](const FileName& file) { return safetensors_rank_in(file.name); });
  if (std::ranges::all_of(files, is_rank_of_trainer_state, &FileName::name)) return;
  std::erase_if(files, [](const FileName& file) { return is_rank_of_trainer_state(file.name); });
}

void warn_of_tensor_parallel_parts(std::span<const Selection> selections, Findings& findings) {
  std::map<uint64_t, std::string> parts;
  for (const Selection& selection : selections) {
    for (const FileSet& set : selection.sets) {
      if (set.files.empty()) continue;
      const std::string name = selection.component.path + '/' + set.files.front();
      std::optional<NumberedName> part = number_after("mp_rank", name);
      if (!part) part = number_after("consolidated.", name);
      if (part) parts.emplace(part->number, selection.component.folder->path_of(set.files.front()));
    }
  }
  if (parts.size() < 2) return;
  findings.warn(
      "{} is one of {} tensor-parallel parts of a model. Their files do not record along which "
      "axis "
      "each tensor was cut, so the parts are shown as they are, and are not whole tensors",
      parts.begin()->second, parts.size());
}

bool is_accelerates_model_folder(const Folder& folder) {
  return std::filesystem::path(folder.path()).filename().native().starts_with(accelerates_prefix);
}

}  // namespace stfs
