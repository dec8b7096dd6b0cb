#include "catalog/edits/patch.h"

#include <filesystem>

#include "base/limits.h"
#include "base/text.h"
#include "catalog/adapters/base_model.h"
#include "catalog/adapters/keys.h"
#include "catalog/catalog.h"
#include "catalog/edits/patch_files.h"
#include "catalog/edits/stored_codes.h"
#include "catalog/load.h"
#include "catalog/quantised/dequantise.h"
#include "discover/file_name.h"
#include "format/formats.h"

namespace stfs {
namespace {

// A model that was to be decoded unasked may have stayed as it is stored. Then so does its patch.
bool decodes_patch(const Catalog& catalog, const EditOptions& edits) {
  return edits.dequantise || (edits.decodes_unasked() &&
                              std::ranges::count(catalog.entries, Role::codes, &Entry::role) == 0);
}

Patch patch_from_model(const Catalog& catalog, Location location, const EditOptions& edits) {
  ReadOptions options = catalog.options;
  options.partial = false;
  options.variant.clear();
  Patch patch{load_catalog(std::move(location), options)};
  if (has_adapter(patch.files) && !has_adapter(catalog)) {
    fail(EINVAL,
         "the patch {} is an adapter, whose tensors would only lie beside the model's; merge it "
         "with lora=",
         patch.files.path);
  }
  if (decodes_patch(catalog, edits))
    patch.files = dequantise(std::move(patch.files), edits, &catalog);
  const Ties ties = find_ties(patch.files);
  for (uint32_t i = 0; i < patch.files.size(); ++i) {
    const Entry& entry = patch.files[i];
    const auto tie = ties.find(i);
    patch.tensors.push_back({patch.files.component_path(entry), std::string(entry.name()),
                             Derived{entry.tensor(), std::string(entry.quantisation())},
                             tie == ties.end() ? std::nullopt : std::optional(tie->second)});
  }
  return patch;
}

Patch read_patch(const Catalog& catalog, const TensorsByName& names, const std::string& source,
                 const EditOptions& edits) {
  Location location = locate(source, catalog.options);
  const FolderPtr folder = location.folder;
  LooseListing listing;
  bool is_model = false;
  const auto has_name_of_weights = [&](const LooseFile& file) {
    return !names.find_view(file) && !file.is_npy() &&
           (classify(file.name(), "") || lower_case(file.name()).ends_with(".npz"));
  };
  if (location.file) {
    const std::string name = std::filesystem::path(location.file->path()).filename();
    const LooseFile& file =
        listing.files.emplace_back(LooseFile{name, Folder::Kind::file, folder->attributes(name)});
    is_model =
        has_name_of_weights(file) || (!names.find_view(file) && !file.is_npy() &&
                                      !file.is_described() && is_weight_file(*location.file));
  } else {
    listing = list_files_below(folder);
    is_model = std::ranges::any_of(listing.files, has_name_of_weights);
  }
  if (!is_model) {
    Patch patch = read_patch_files(catalog, names, *folder, listing);
    patch.files.path = location.file ? location.file->path() : folder->path();
    return patch;
  }

  if (!listing.removals.empty()) {
    fail(
        EINVAL,
        "{} removes a tensor, but its folder holds other weights; give those a patch= of their own",
        folder->path_of(listing.removals.front().path));
  }
  Patch patch = patch_from_model(catalog, std::move(location), edits);
  const std::vector<const Source*> read = patch.files.sources();
  Findings findings(patch.files.findings, false);
  for (const LooseFile& file : listing.files) {
    const std::string path = folder->path_of(file.path);
    if (!names.find_view(file) || std::ranges::count(read, path, &Source::path) > 0) continue;
    std::erase_if(patch.files.findings,
                  [&](const Finding& finding) { return finding.file == path; });
    findings.note_unused(
        "{} is left out, as its folder holds other weights; give it a patch= of its own", path);
  }
  return patch;
}

uint16_t ensure_component(Catalog& catalog, const std::string& path) {
  auto& components = catalog.components;
  const size_t number = std::ranges::find(components, path, &Component::path) - components.begin();
  if (number == components.size()) {
    check_shard_count(catalog.path, number + 1);
    components.push_back({path, catalog.folder ? catalog.folder : components.front().folder});
  }
  return number;
}

// Loaders take tied weights from one of their names, and the user may have patched another.
void warn_of_broken_ties(const Catalog& catalog, const Ties& ties,
                         const std::vector<bool>& is_patched, Findings& findings) {
  for (const auto& [later, first] : ties) {
    if (is_patched[later] == is_patched[first]) continue;
    const Entry& patched = catalog[is_patched[later] ? later : first];
    findings.warn("{} replaces {}, but not {}, which was tied to it", patched.source().path(),
                  quote(catalog.full_name(patched)),
                  quote(catalog.full_name(catalog[is_patched[later] ? first : later])));
  }
}

void check_new_shape(const Catalog& catalog, const Entry& old, const Derived& value,
                     Findings& findings) {
  if (std::ranges::equal(old.shape(), value.shape)) return;
  const std::string change =
      fmt::format("{} changes the shape of {} from {} to {}", value.tensor.source().path(),
                  quote(catalog.full_name(old)), bracketed(old.shape()), bracketed(value.shape));
  if (old.shape().size() == value.shape.size()) return findings.warn("{}", change);
  fail(EINVAL, "{}, which has another rank; save it with the rank {}, or exclude= the old tensor",
       change, old.shape().size());
}

void remove_tensors(Catalog& catalog, const std::set<uint32_t>& removed, const std::string& patch) {
  std::set<std::pair<uint16_t, std::string_view>> quantised_layers;
  for (const uint32_t i : removed) {
    catalog.filtered_out.push_back(catalog[i]);
    if (catalog[i].role() != Role::none)
      quantised_layers.emplace(catalog[i].component(), adapters::module_of(catalog[i].name()));
  }
  std::erase_if(catalog.entries, [&](const Entry& entry) {
    return removed.contains(&entry - catalog.entries.data());
  });
  for (const Entry& entry : quantised_layers.empty() ? std::span<const Entry>() : catalog.entries) {
    if (entry.role() == Role::none ||
        !quantised_layers.contains({entry.component(), adapters::module_of(entry.name())}))
      continue;
    return Findings(catalog.findings, false)
        .note_inconsistency(
            "{} removes a part of the quantised weight that {} belongs to, so an export would be "
            "inconsistent",
            patch, quote(catalog.full_name(entry)));
  }
}

}  // namespace

Catalog apply_patch(Catalog catalog, const std::string& source, const EditOptions& options) {
  const TensorsByName names(catalog);
  Patch patch = read_patch(catalog, names, source, options);
  const std::string& path = patch.files.path;
  if (patch.tensors.empty() && patch.removed.empty())
    fail(EINVAL, "the patch {} holds no tensor", path);

  // A patch that lies in the model's folder is not left out after all.
  std::erase_if(catalog.findings, [&](const Finding& finding) {
    return (finding.file + '/').starts_with(path + '/');
  });
  std::ranges::copy(patch.files.findings, std::back_inserter(catalog.findings));
  Findings findings(catalog.findings, false);

  if (!options.dequantise) note_change_of_scheme(catalog, patch.files);
  const Ties ties = find_ties(catalog);
  std::vector<bool> is_patched(catalog.size());
  std::vector<Entry> made;
  std::vector<Entry> added;
  for (PatchTensor& tensor : patch.tensors) {
    const std::optional<uint32_t> position = names.find(tensor.component, tensor.name);
    if (position) {
      refuse_patch_of_codes(catalog, catalog[*position], tensor.value.tensor);
      check_new_shape(catalog, catalog[*position], tensor.value, findings);
    }
    const uint16_t component =
        position ? catalog[*position].component() : ensure_component(catalog, tensor.component);
    const std::string_view name =
        position ? catalog[*position].name() : catalog.arena.keep(tensor.name);
    const auto own_files = catalog.files_of(catalog.components[component]);
    tensor.value.home = position            ? &catalog[*position].home()
                        : own_files.empty() ? nullptr
                                            : own_files[0].source.get();
    Entry entry(name, component, tensor.value);
    if (tensor.tied_to && made[*tensor.tied_to].component() == component) {
      entry = made[*tensor.tied_to];
      entry.rename(name);
    } else {
      tensor.value.has_final_dtype = true;
      catalog.derive(entry, std::move(tensor.value));
    }
    refuse_codes_beside_values(catalog, position ? &catalog[*position] : nullptr, entry);
    made.push_back(entry);
    if (position) {
      entry.set_role(catalog[*position].role());
      catalog.replaced.push_back(std::exchange(catalog.entries[*position], entry));
      is_patched[*position] = true;
      continue;
    }
    // Each suggestion takes a pass over all names.
    constexpr size_t most_suggestions = 20;
    findings.warn("{} adds the new tensor {}{}", entry.source().path(), quote(tensor.full_name()),
                  added.size() < most_suggestions ? catalog.suggest_name(tensor.full_name()) : "");
    added.push_back(entry);
  }
  refuse_values_beside_codes(catalog, added);
  warn_of_broken_ties(catalog, ties, is_patched, findings);

  remove_tensors(catalog, patch.removed, path);
  catalog.entries.insert(catalog.entries.end(), added.begin(), added.end());
  check_tensor_count(path, catalog.size());
  if (!added.empty()) std::ranges::stable_sort(catalog.entries, {}, &Entry::component);
  if (!options.dequantise) quantised::mark_stored_weights(catalog);  // The patch may bring codes.
  catalog.patches.push_back(std::move(patch.files));
  return catalog;
}

}  // namespace stfs
