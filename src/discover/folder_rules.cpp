#include "discover/folder_rules.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "discover/checkpoint_rules.h"
#include "discover/file_name.h"
#include "distributed/names.h"
#include "format/formats.h"

namespace stfs {
namespace {

struct Listing {
  FolderPtr folder;
  std::string name;               // Relative to the model's folder; empty for the top.
  std::vector<FileName> weights;  // Indexes too, but not GGUF.
  std::vector<FileName> gguf;
  std::vector<std::string> subfolders;
  std::vector<std::string> files;  // All of them.
  std::optional<Error> error;
};

void require_readable(const Listing& listing) {
  if (!listing.error) return;
  fail(listing.error->code(), "cannot list {}: {}", listing.folder->path(), listing.error->what());
}

// The best format; and for each stem, the variant asked for, else the plain one, else the first.
std::vector<FileName> preferred(std::vector<FileName> files, const ReadOptions& options) {
  const WeightFormat* format = std::ranges::min(files, {}, &FileName::format).format;
  std::erase_if(files, [&](const FileName& file) { return file.format != format; });

  const auto rank = [&](const std::string& variant) {
    return std::pair(variant != options.variant, variant);
  };
  std::map<std::string, std::string> best;
  for (const FileName& file : files) {
    std::string& variant = best.try_emplace(file.stem, file.variant).first->second;
    if (rank(file.variant) < rank(variant)) variant = file.variant;
  }
  std::erase_if(files, [&](const FileName& file) { return file.variant != best[file.stem]; });
  return files;
}

const FileName* first_index(const std::vector<FileName>& files) {
  const FileName* first = nullptr;
  for (const FileName& file : files) {
    if (file.is_index && (first == nullptr || file.stem == "model")) first = &file;
  }
  return first;
}

// A small value_head.safetensors beside pytorch_model.bin must not win by its format.
void drop_extras_of_other_formats(const Folder& folder, std::vector<FileName>& files) {
  if (!folder.has("config.json")) return;
  const WeightFormat* best = std::ranges::min(files, {}, &FileName::format).format;
  uint64_t size_in_best_format = 0;
  uint64_t size_of_model = 0;
  for (const FileName& file : files) {
    if (file.format == best && has_name_of_a_model(file)) return;
    if (file.format == best) size_in_best_format += folder.examine(file.name).size;
    if (has_name_of_a_model(file)) size_of_model += folder.examine(file.name).size;
  }
  if (size_in_best_format < size_of_model / 8)
    std::erase_if(files, [&](const FileName& file) { return file.format == best; });
}

class FolderRules {
 public:
  FolderRules(const ReadOptions& options, const std::set<std::string>& ignored, Findings& findings)
      : options_(options), ignored_(ignored), findings_(findings) {}

  std::vector<Selection> select(const FolderPtr& folder) {
    const Listing top = list_folder(folder, "");
    require_readable(top);
    struct Convention {
      void (FolderRules::*select)(const Listing& top);
      bool adds_to_others;  // Otherwise it counts only if earlier rules found nothing.
    };
    for (const auto& [select, adds_to_others] : {Convention{&FolderRules::add_checkpoint, false},
                                                 {&FolderRules::select_subfolders, false},
                                                 {&FolderRules::select_top, false},
                                                 {&FolderRules::select_modules, true},
                                                 {&FolderRules::select_gguf, false}}) {
      if (adds_to_others || selections_.empty()) (this->*select)(top);
    }
    if (!options_.variant.empty() && !found_variant_) {
      findings_.warn("{} has no weights of the variant {}; using the others", folder->path(),
                     quote(options_.variant));
    }
    warn_of_tensor_parallel_parts(selections_, findings_);
    return std::move(selections_);
  }

 private:
  Listing list_folder(FolderPtr folder, std::string name) const {
    Listing listing{std::move(folder), std::move(name)};
    std::vector<Folder::Item> items;
    try {
      items = listing.folder->survey(SIZE_MAX);
    } catch (const Error& error) {
      listing.error = error;
    }
    std::ranges::sort(items, natural_less, &Folder::Item::name);
    for (const Folder::Item& item : items) {
      if (item.kind != Folder::Kind::folder) listing.files.push_back(item.name);
      if (item.kind == Folder::Kind::folder) {
        if (!item.name.starts_with('.')) listing.subfolders.push_back(item.name);
      } else if (std::optional<FileName> file = classify(item.name, options_.variant)) {
        if (ignored_.contains(listing.folder->path_of(item.name))) continue;
        if (!file->format->is_whole_model) {
          listing.weights.push_back(std::move(*file));
        } else if (!file->is_index) {
          listing.gguf.push_back(std::move(*file));
        }
      }
    }
    drop_ranks_that_are_not_the_model(listing.weights);
    return listing;
  }

  // A subfolder that cannot be listed is reported with the other files that are left out.
  std::vector<Listing> subfolders_with_components(const Listing& top) const {
    std::vector<Listing> listings;
    if (!top.weights.empty() && !top.folder->has("model_index.json")) return listings;
    for (const std::string& name : top.subfolders)
      listings.push_back(list_folder(top.folder->subfolder(name), name));
    return listings;
  }

  // A diffusers pipeline, or a folder of models.
  void select_subfolders(const Listing& top) {
    for (const Listing& listing : subfolders_with_components(top)) {
      const size_t before = selections_.size();
      try {
        add_checkpoint(listing);
        if (selections_.size() == before) add(listing);
      } catch (const Damage& error) {
        // The newest checkpoint of a run may be unfinished, and the others can still be shown.
        if (!options_.partial) throw;
        findings_.damage("{}", error.what());
      }
    }
  }

  void add_checkpoint(const Listing& listing) {
    if (listing.error || std::ranges::any_of(listing.weights, is_saved_whole)) return;
    for (Selection& selection : select_checkpoint(listing.folder, listing.files, findings_)) {
      std::string& path = selection.component.path;
      path.insert(0, listing.name + (listing.name.empty() || path.empty() ? "" : "/"));
      add(std::move(selection));
    }
  }

  void select_top(const Listing& top) { add(top); }

  // sentence-transformers.
  void select_modules(const Listing& top) {
    const Folder& folder = *top.folder;
    if (!folder.has("modules.json")) return;
    std::vector<std::string> named;
    try {
      named = read_module_folders(folder);
    } catch (const Damage& error) {
      findings_.damage("{}", error.what());
    }
    for (const std::string& name : std::set(named.begin(), named.end())) {
      const auto is_this = [&](const Selection& each) { return each.component.path == name; };
      if (!folder.has(name) || std::ranges::any_of(selections_, is_this)) continue;
      const Listing listing = list_folder(folder.subfolder(name), name);
      require_readable(listing);
      add(listing);
    }
  }

  void add(const Listing& listing) {
    if (listing.weights.empty()) return;
    Selection selection = choose(listing.folder, listing.weights);
    selection.component = {listing.name, listing.folder};
    if (selection.index) selection.component.index_name = after_last('/', selection.index->path());
    add(std::move(selection));
  }

  void add(Selection selection) {
    for (const FileSet& set : selection.sets) shard_count_ += set.files.size();
    check_shard_count(selection.component.folder->path(), shard_count_);
    selections_.push_back(std::move(selection));
  }

  // Each file or numbered set is a whole model, in one of several quantisations.
  void select_gguf(const Listing& top) {
    std::vector<Listing> listings = subfolders_with_components(top);
    listings.insert(listings.begin(), top);
    std::vector<Selection> models;
    for (const Listing& listing : listings) {
      for (FileSet& set : group_into_sets(listing.gguf))
        models.push_back({Component{listing.name, listing.folder}, std::nullopt, {std::move(set)}});
    }
    found_variant_ |= keep_quantisation(models, options_.variant);
    name_quantisations(models, found_variant_);
    for (Selection& selection : models) {
      check_numbering(*selection.component.folder, selection.sets[0], findings_);
      add(std::move(selection));
    }
  }

  Selection choose(const FolderPtr& folder, std::vector<FileName> candidates) {
    drop_extras_of_other_formats(*folder, candidates);
    while (true) {
      const std::vector<FileName> files = preferred(candidates, options_);
      for (const FileName& file : files) found_variant_ |= file.variant == options_.variant;
      const FileName* index = first_index(files);
      if (index == nullptr) return choose_without_index(*folder, files);
      if (auto selection = choose_by_index(folder, *index, candidates))
        return std::move(*selection);
      std::erase_if(candidates, [&](const FileName& file) { return file.name == index->name; });
    }
  }

  // Gives nothing if the index is of no use and there are other weights.
  std::optional<Selection> choose_by_index(const FolderPtr& location, const FileName& name,
                                           const std::vector<FileName>& candidates) {
    const Folder& folder = *location;
    const std::string path = folder.path_of(name.name);
    const bool has_others = std::any_of(candidates.begin(), candidates.end(),
                                        [](const FileName& file) { return !file.is_index; });
    std::optional<ShardIndex> index;
    try {
      index = ShardIndex::read(*folder.open(name.name));
      if (!index)
        fail_damaged("{} has no weight_map; download the index again, or remove it", path);
    } catch (const Damage& error) {
      if (!has_others) throw;
      findings_.damage("{}", error.what());
      return std::nullopt;
    }

    Selection selection = select_by_index(location, std::move(*index));
    const std::vector<std::string>& shards = selection.sets[0].files;
    if (has_others &&
        std::ranges::none_of(shards, [&](const std::string& shard) { return folder.has(shard); })) {
      findings_.warn("{} is ignored: none of the files that it names is there", path);
      return std::nullopt;
    }
    return selection;
  }

  // Mistral publishes each model twice in one folder, under other tensor names.
  void warn_if_twice(const Folder& folder, const std::vector<FileName>& files) {
    const auto first_with = [&](std::string_view start) {
      return std::ranges::find_if(files, [&](const FileName& file) {
        return split(family_of(file.stem), '.')[0] == start;
      });
    };
    const auto original = first_with("consolidated");
    const auto converted = first_with("model");
    if (original == files.end() || converted == files.end()) return;
    findings_.warn(
        "{} and {} seem to be one model twice, and both are shown; mount one by its own path",
        folder.path_of(original->name), folder.path_of(converted->name));
  }

  Selection choose_without_index(const Folder& folder, std::vector<FileName> files) {
    const auto is_main_bin = [](const FileName& file) {
      return file.stem == "pytorch_model" && !file.numbering &&
             lower_case(file.name).ends_with(".bin");
    };
    if (std::any_of(files.begin(), files.end(), is_main_bin)) {
      std::erase_if(files, std::not_fn(is_main_bin));
    }

    warn_if_twice(folder, files);
    Selection selection{.sets = group_into_sets(files)};
    for (const FileSet& set : selection.sets) check_numbering(folder, set, findings_);
    return selection;
  }

  const ReadOptions& options_;
  const std::set<std::string>& ignored_;
  Findings& findings_;
  std::vector<Selection> selections_;
  uint64_t shard_count_ = 0;
  bool found_variant_ = false;
};

}  // namespace

std::vector<Selection> select_weights(const FolderPtr& folder, const ReadOptions& options,
                                      const std::set<std::string>& ignored, Findings& findings) {
  return FolderRules(options, ignored, findings).select(folder);
}

Selection select_by_index(FolderPtr folder, ShardIndex index) {
  FileSet set;
  for (const std::string& shard : index.shards())
    set.files.push_back(local_spelling(*folder, shard, index.path()));
  return {Component{"", std::move(folder)}, std::move(index), {std::move(set)}};
}

}  // namespace stfs
