#include "catalog/checkpoints.h"

#include <filesystem>

#include "base/text.h"
#include "discover/checkpoint_rules.h"
#include "distributed/checkpoint.h"
#include "distributed/names.h"
#include "distributed/sharded_safetensors.h"

namespace stfs {
namespace {

CheckpointSite site_of(const Selection& selection, Loading& loading) {
  const Folder& folder = *selection.component.folder;
  return {folder, selection.config_folder ? *selection.config_folder : folder, loading.partial,
          loading.findings, loading.reserve};
}

void drop_accelerates_prefix(Checkpoint& checkpoint) {
  constexpr std::string_view prefix = "model.";
  const auto has_it = [&](const Checkpoint::Whole& each) { return each.name.starts_with(prefix); };
  if (!std::ranges::all_of(checkpoint.tensors, has_it)) return;
  for (Checkpoint::Whole& each : checkpoint.tensors) each.name.erase(0, prefix.size());
}

void add_joined(Catalog& catalog, const Selection& selection, std::string_view subfolder,
                Checkpoint checkpoint, Loading& loading) {
  Component component = selection.component;
  component.is_joined = true;
  const WeightFile& first = checkpoint.files.front();
  component.may_lack_ranks =
      first.format->name == "safetensors" || first.source->path().ends_with("0.metadata");
  if (selection.config_folder) component.folder = selection.config_folder;
  if (!subfolder.empty())
    component.path += fmt::format("{}{}", component.path.empty() ? "" : "/", subfolder);
  for (const WeightFile& file : checkpoint.files) loading.use.chosen.insert(file.source->path());
  const auto is_lora = [](const Checkpoint::Whole& each) {
    return each.name.find(".lora_") != each.name.npos;
  };
  if (!checkpoint.tensors.empty() && std::ranges::all_of(checkpoint.tensors, is_lora))
    loading.findings.warn("{} holds only an adapter's tensors, and no model", checkpoint.path());
  const auto number = static_cast<uint16_t>(catalog.components.size());
  add_component(catalog, std::move(component), checkpoint.files);

  check_tensor_count(catalog.path, catalog.size() + checkpoint.tensors.size());
  std::map<const Elements*, const Derived*> made;
  for (Checkpoint::Whole& whole : checkpoint.tensors) {
    const Derived*& derived = made[whole.tensor.elements.get()];
    if (derived == nullptr) {
      derived = &catalog.derived.emplace_back(
          Derived{.tensor = std::move(whole.tensor), .is_as_saved = true});
      catalog.joined.emplace_back(catalog.arena.keep(whole.name), number, *derived);
    }
    catalog.entries.emplace_back(catalog.arena.keep(whole.name), number, *derived);
  }
}

// The files of one save share this.
std::string family_of_rank(const WeightFile& file) {
  const std::string name = std::filesystem::path(file.source->path()).filename();
  if (file.format->name == "safetensors") return "safetensors";
  const std::optional<NumberedName> rank = rank_in(name);
  return rank ? rank->family() : name;
}

}  // namespace

void add_checkpoint(Catalog& catalog, const Selection& selection, Loading& loading) {
  const CheckpointSite site = site_of(selection, loading);
  const std::vector<std::string>& names = selection.sets.front().files;
  for (const std::string& name : names) loading.use.chosen.insert(site.folder.path_of(name));
  const bool is_dcp = selection.kind == CheckpointKind::dcp;
  Checkpoint checkpoint = is_dcp ? read_dcp(site, names) : read_zero(site, names);
  if (is_dcp && is_accelerates_model_folder(site.folder)) drop_accelerates_prefix(checkpoint);
  if (is_dcp) loading.use.dcp_folders.insert(site.folder.path());
  add_joined(catalog, selection, "", std::move(checkpoint), loading);
}

void add_ranks(Catalog& catalog, const Selection& selection, std::vector<WeightFile> files,
               Loading& loading) {
  std::erase_if(files, [](const WeightFile& file) { return !file.source; });
  std::ranges::sort(files, natural_less,
                    [](const WeightFile& file) { return file.source->path(); });
  std::map<std::string, std::vector<WeightFile>> families;
  for (const WeightFile& file : files) {
    if (holds_pieces(file)) families.try_emplace(family_of_rank(file));
  }
  for (WeightFile& file : files) {
    const auto family = families.find(family_of_rank(file));
    const bool is_stray = file.format->name == "safetensors" && saved_offsets_of(file).empty();
    if (family == families.end() || is_stray) {
      loading.use.chosen.erase(file.source->path());
    } else {
      family->second.push_back(std::move(file));
    }
  }
  for (auto& [name, ranks] : families) {
    add_joined(catalog, selection, families.size() > 1 ? name.substr(0, name.rfind('.')) : "",
               join_ranks(site_of(selection, loading), std::move(ranks)), loading);
  }
}

}  // namespace stfs
