#include "export/side_files.h"

#include <algorithm>
#include <deque>
#include <filesystem>

#include "base/text.h"
#include "catalog/quantised/dequantise.h"
#include "catalog/quantised/settings.h"
#include "discover/file_name.h"
#include "discover/shard_index.h"
#include "export/side_file_rules.h"
#include "export/tokenizer.h"

namespace stfs {
namespace {

namespace fs = std::filesystem;

// Each side file holds a descriptor for as long as the mount lasts.
constexpr size_t most_side_files = 10'000;
// This also ends a walk through links that lead to the same folders again and again.
constexpr size_t most_walked_names = 50'000;

// Relative to the top: the components' own, a pipeline's schedulers, tokenizers, and modules.
std::set<fs::path> folders_of(const Catalog& catalog) {
  const Folder& top = *catalog.folder;
  std::set<fs::path> folders{"", "additional_chat_templates"};
  for (const Component& component : catalog.components)
    folders.insert(fs::path(component.folder->path()).lexically_relative(top.path()));
  try {
    const bool is_pipeline = top.has("model_index.json");
    for (const Folder::Item& item : top.survey(SIZE_MAX)) {
      // A processor saves each further tokenizer under its attribute's name: qformer_tokenizer.
      const bool is_tokenizer = lower_case(item.name).find("tokenizer") != item.name.npos;
      if ((is_pipeline || is_tokenizer) && !is_never_exported(item)) folders.insert(item.name);
    }
    if (top.kind_of("modules.json") != Folder::Kind::file) return folders;
    for (const std::string& name : read_module_folders(top)) folders.insert(name);
  } catch (const Unavailable&) {
    throw;
  } catch (const Error&) {
    // Had the model needed these, loading would have failed already.
  }
  return folders;
}

std::optional<Dtype> dequantised_in(const Folder& folder, const Catalog& catalog) {
  for (const Component& component : catalog.components) {
    if (component.dequantised_to && fs::path(component.folder->path_of("")) == folder.path_of(""))
      return component.dequantised_to;
  }
  return std::nullopt;
}

struct Place {
  FolderPtr folder;
  fs::path path;  // Below the top.
  const Place* parent = nullptr;
  bool takes_all = false;  // It is a model's own folder, or lies in one.
  // What OMITTED.txt calls the folder. Below a folder that not every reader could list,
  // names are hidden.
  fs::path shown;
  bool hides_names = false;

  fs::path shown_path_of(std::string_view name) const {
    return !hides_names ? shown / name : shown.filename() == "*" ? shown : shown / "*";
  }
};

class Collector {
 public:
  Collector(const Catalog& catalog, const EditOptions& edits) : catalog_(catalog), edits_(edits) {
    for (const WeightFile* file : catalog.files_and_patches())
      exported_.insert(file->source->path());
  }

  // Breadth first, so that a limit costs the deepest files and not the config.
  SideFiles walk_folder() {
    wanted_folders_ = folders_of(catalog_);
    places_.push_back({catalog_.folder});
    for (size_t i = 0; i < places_.size() && !is_at_limit_; ++i) visit(places_[i]);
    if (is_at_limit_) {
      side_.omissions.insert(fmt::format("other files: the limit is {} of them, or {} names",
                                         most_side_files, most_walked_names));
    }
    return std::move(side_);
  }

  // Codes mean nothing without the config that describes them. And once an edit has changed the
  // config, the one beside the source would load the export wrongly.
  SideFiles take_config_of_lone_file() {
    const Component& component = catalog_.components.front();
    if (!catalog_.config_changes.empty() && component.folder->has("config.json")) {
      take({component.folder}, "config.json", component.dequantised_to);
      return std::move(side_);
    }
    if (component.needs_no_config || catalog_.is_dequantised()) return {};
    // Looking for codes first spares most quantised models a trial of decoding.
    if (std::ranges::count(catalog_.stored, Role::codes, &Entry::role) == 0 &&
        decodability_of(catalog_) == Decodability::not_quantised)
      return {};
    std::vector<std::string_view> names{"config.json", "params.json"};
    std::ranges::copy(quantised::settings_files, std::back_inserter(names));
    for (const std::string_view name : names) {
      if (component.folder->has(name)) take({component.folder}, std::string(name), std::nullopt);
    }
    return std::move(side_);
  }

 private:
  void visit(Place& place) {
    const Folder& folder = *place.folder;
    place.hides_names |= !folder.is_shareable(weights_);
    place.takes_all |= is_models_own(folder);
    const std::vector<Folder::Item> items = items_in(place);
    const bool is_wanted = wanted_folders_.contains(place.path);
    const auto is_here = [&](const FolderPtr& other) { return other->path() == folder.path(); };
    if (place.parent != nullptr && !leads_to_wanted_folder(place.path) &&
        std::ranges::any_of(catalog_.adapter_folders, is_here))
      return;
    if (!leads_to_wanted_folder(place.path) && others_.make_a_model(folder, items))
      return omit(*place.parent, place.path.filename().string() + '/', "it holds another model");

    std::optional<Dtype> dequantised_to = dequantised_in(folder, catalog_);
    for (Companion& companion :
         is_wanted ? load_companions(place.folder, catalog_, edits_) : std::vector<Companion>()) {
      companion.folder = place.path;
      if (!dequantised_to) dequantised_to = dequantised_in(folder, *companion.catalog);
      for (const WeightFile& file : companion.catalog->files) exported_.insert(file.source->path());
      side_.companions.push_back(std::move(companion));
    }
    for (const Folder::Item& item : items) {
      if (item.kind == Folder::Kind::folder) {
        enter(place, item);
      } else if (place.takes_all || is_wanted) {
        consider(place, item, dequantised_to);
      }
    }
  }

  std::vector<Folder::Item> items_in(const Place& place) {
    std::vector<Folder::Item> items;
    try {
      items = place.folder->survey(place.parent == nullptr ? SIZE_MAX : names_left_ + 1);
    } catch (const Error& error) {
      omit(place, "*", error.what());
    }
    if (place.parent != nullptr) {
      is_at_limit_ |= items.size() > names_left_;
      names_left_ -= std::min(names_left_, items.size());
    }
    std::ranges::sort(items, {}, &Folder::Item::name);
    return items;
  }

  bool leads_to_wanted_folder(const fs::path& path) const {
    const auto next = wanted_folders_.lower_bound(path);
    return next != wanted_folders_.end() && std::ranges::mismatch(path, *next).in1 == path.end();
  }

  void enter(const Place& place, const Folder::Item& item) {
    const fs::path path = place.path / item.name;
    if (!leads_to_wanted_folder(path) && (!place.takes_all || is_never_exported(item))) {
      if (place.takes_all) side_.of_no_value.push_back(place.folder->path_of(item.name));
      return;
    }
    for (const Place* above = &place; above != nullptr && item.is_link; above = above->parent) {
      if (above->folder->examine(".").identity == item.identity) return;
    }
    places_.push_back({place.folder->subfolder(item.name), path, &place, place.takes_all,
                       place.shown_path_of(item.name), place.hides_names});
  }

  void consider(const Place& place, const Folder::Item& item, std::optional<Dtype> dequantised_to) {
    const std::string& name = item.name;
    const std::string path = place.folder->path_of(name);
    if (is_never_exported(item) && place.takes_all) side_.of_no_value.push_back(path);
    if (is_never_exported(item) || exported_.contains(path) || catalog_.weight_paths.contains(path))
      return;
    if (dequantised_to && std::ranges::count(quantised::settings_files, name) > 0) return;
    // With these files there, transformers would apply the adapter once more.
    if (!edits_.adapters.empty() &&
        (name == "adapter_config.json" || fs::path(name).stem() == adapter_stem))
      return;
    if (!place.takes_all && !is_side_file_name(name)) {
      if (name.ends_with(".py") || lower_case(name).starts_with("licen"))
        omit(place, name, "it comes along only from a model's own folder, which has a config.json");
    } else if (place.hides_names && catalog_.is_public()) {
      omit(place, name, "not every reader of this mount could list their folder");
    } else if (others_.include(*place.folder, item)) {
      if (!as_weight_file(item, catalog_.options.variant))  // Otherwise a finding names it.
        omit(place, name, "it holds other weights");
    } else {
      take(place, name, dequantised_to);
    }
  }

  void take(const Place& place, const std::string& name, std::optional<Dtype> dequantised_to) {
    if (side_.files.size() == most_side_files) {
      is_at_limit_ = true;
      return;
    }
    try {
      if (SourcePtr source = place.folder->open_if_shareable(name, weights_)) {
        side_.files.push_back({exported_as(place.path) / name, std::move(source), dequantised_to});
        return;
      }
      // One reason for every refusal, so that a planted link tells nothing about its target.
      omit(place, name, "it is not a file that every reader of this mount could read");
    } catch (const Error& error) {
      omit(place, name, std::generic_category().message(error.code()));
    }
  }

  // A checkpoint's config may lie in a subfolder, and must come to lie beside the weights.
  fs::path exported_as(const fs::path& path) const {
    for (const Component& component : catalog_.components) {
      if (!component.is_joined || !catalog_.folder) continue;
      const fs::path inside =
          (fs::path(catalog_.folder->path()) / path).lexically_relative(component.folder->path());
      const bool is_moved = fs::path(component.folder->path()) != catalog_.folder->path();
      if (is_moved && !inside.empty() && *inside.begin() != "..")
        return inside == "." ? fs::path(component.path) : component.path / inside;
    }
    return path;
  }

  void omit(const Place& place, std::string_view name, std::string_view reason) {
    side_.omissions.insert(fmt::format("{}: {}", place.shown_path_of(name).string(), reason));
  }

  const Catalog& catalog_;
  const EditOptions& edits_;
  const std::vector<const Source*> weights_ = catalog_.sources();
  const OtherWeights others_{catalog_};
  std::set<std::string_view> exported_;  // The paths of files whose tensors the export holds.
  std::set<fs::path> wanted_folders_;
  std::deque<Place> places_;
  size_t names_left_ = most_walked_names;
  bool is_at_limit_ = false;
  SideFiles side_;
};

}  // namespace

std::vector<Finding> SideFiles::findings_with(const Catalog& model) const {
  std::set<std::string_view> exported;
  for (const SideFile& file : files) exported.insert(file.source->path());
  std::vector<Finding> all = model.findings;
  std::ranges::copy(findings, std::back_inserter(all));
  for (const Companion& companion : companions) {
    for (const WeightFile& file : companion.catalog->files) exported.insert(file.source->path());
    std::ranges::copy(companion.catalog->findings, std::back_inserter(all));
  }
  const std::set<std::string_view> passed_over(of_no_value.begin(), of_no_value.end());
  const auto is_settled = [&](std::string_view path) {
    if (exported.contains(path)) return true;
    for (size_t end = path.size(); end != path.npos && end > 0; end = path.rfind('/', end - 1)) {
      if (passed_over.contains(path.substr(0, end))) return true;
    }
    return false;
  };
  std::vector<Finding> unanswered;
  for (Finding& finding : all) {
    if (finding.severity != Severity::unused_file ||
        std::ranges::none_of(finding.subjects, is_settled)) {
      if (!is_settled(finding.file)) unanswered.push_back(std::move(finding));
      continue;
    }
    // The finding's count of files is no longer true, so each file that remains gets a finding
    // of its own.
    for (size_t i = 0; i < finding.subjects.size(); ++i) {
      if (is_settled(finding.subjects[i])) continue;
      unanswered.push_back({.severity = finding.severity,
                            .text = finding.details[i],
                            .is_private = finding.is_private});
    }
  }
  return unanswered;
}

SideFiles open_side_files(const Catalog& catalog, const EditOptions& edits) {
  catalog.options.opener->close_to_private_files(catalog.sources());
  Collector collector(catalog, edits);
  if (!catalog.folder) return collector.take_config_of_lone_file();
  SideFiles side = collector.walk_folder();
  take_tokenizer_of_adapter(side, catalog);
  return side;
}

}  // namespace stfs
