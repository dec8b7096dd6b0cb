#include "catalog/adapters/base_model.h"

#include "base/text.h"
#include "catalog/edits.h"
#include "catalog/edits/filters.h"
#include "io/config.h"

namespace stfs::adapters {

std::string_view module_of(std::string_view tensor) {
  const size_t dot = tensor.rfind('.');
  return tensor.substr(0, dot == tensor.npos ? 0 : dot);
}

bool is_inside_a_layer(std::string_view name) {
  return std::ranges::any_of(split(name, '.'), [](std::string_view word) {
    return !word.empty() && std::ranges::all_of(word, is_digit);
  });
}

BaseModel::BaseModel(Catalog& catalog, const EditOptions& options)
    : catalog_(catalog),
      options_(options),
      entries_(catalog.entries),
      is_kept_(catalog.size(), true),
      names_(catalog.components.size()),
      parts_(catalog.components.size()) {
  std::ranges::copy(removed_under_new_names(catalog, options), std::back_inserter(entries_));
  stored_count_ = size();
  is_kept_.resize(size());
  for (Target target = 0; target < size(); ++target) index(target);
  for (size_t i = 0; i < parts_.size(); ++i) {
    const Folder& folder = *catalog.components[i].folder;
    if (folder.has("config.json")) parts_[i].document = read_config(*folder.open("config.json"));
    find_vocabulary(i);
  }
}

void BaseModel::index(Target target) {
  const Entry& entry = entries_[target];
  names_[entry.component()].dotted.add(entry.name(), target);
  names_[entry.component()].flattened.add(entry.name(), target);
}

void BaseModel::find_vocabulary(uint16_t component) {
  Part& part = parts_[component];
  part.embeddings =
      embeddings_of(std::span(entries_).first(stored_count_), component, part.config());
  if (part.embeddings.empty()) {
    for (const Target head : names_[component].dotted.find("lm_head.weight")) part.lone_head = head;
    return;
  }
  const Entry embedding = entries_[part.embeddings[0]];
  const std::string_view name = head_name_for(embedding.name(), part.config());
  for (const std::string_view each : {name, std::string_view("lm_head.weight")}) {
    const std::vector<Target> heads = names_[component].dotted.find(each);
    if (!heads.empty() && !part.head) part.head = heads[0];
  }
  if (!part.head && part.tie_flag() != false) part.head = add(embedding, name, embedding);
}

Target BaseModel::add(const Entry& like, std::string_view name, const Entry& neighbour) {
  const Derived& values = catalog_.derived.emplace_back(
      Derived{like.uncast_tensor(), std::string(like.quantisation()), &neighbour.home()});
  Entry& entry = entries_.emplace_back(catalog_.arena.keep(name), neighbour.component(), values);
  entry.show_as(like.dtype());
  entry.set_role(like.role());
  is_kept_.push_back(Filters(options_).keep(catalog_.full_name(entry)));
  index(size() - 1);
  return size() - 1;
}

std::optional<Target> BaseModel::find(const Adapter& adapter, const Prefix& prefix,
                                      std::string_view name) const {
  const std::vector<std::string_view> wanted = split(prefix.components, ' ');
  std::vector<Target> found;
  for (size_t i = 0; i < names_.size(); ++i) {
    const std::string& path = catalog_.components[i].path;
    const bool is_named = !path.empty() && std::ranges::count(wanted, path) > 0;
    if (!is_named && !prefix.components.empty() && !path.empty()) continue;
    const NameMatcher& names =
        prefix.writer == Writer::kohya ? names_[i].flattened : names_[i].dotted;
    // Outside a pipeline, what looks like a component may be a part of the stored name.
    std::vector<Target> here;
    if (!is_named && prefix.writer == Writer::diffusers)
      here = names.find(std::string(prefix.text).append(name));
    std::ranges::copy(here.empty() ? names.find(name) : here, std::back_inserter(found));
  }
  if (found.size() > 1) {
    adapter.refuse(name, fmt::format("it could mean {} or {}", quote(name_of(found[0])),
                                     quote(name_of(found[1]))));
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

Target BaseModel::require(const Adapter& adapter, const Origin& origin,
                          std::string_view name) const {
  if (const std::optional<Target> target = find(adapter, *origin.prefix, name)) return *target;
  std::string advice = catalog_.suggest_name(name);
  if (advice.empty()) advice = "; its names are like " + quote(name_of(catalog_.size() / 2));
  if (std::ranges::count(catalog_.entries, Role::codes, &Entry::role) > 0)
    advice += "; it is quantised, so add dequantize";
  else
    advice += "; if it is the right base, rename= can give its tensors the adapter's names";
  const std::string_view shown_prefix =
      origin.prefix->components.empty() ? "" : origin.prefix->text;
  adapter.refuse(std::string(shown_prefix) + origin.name,
                 fmt::format("{} has no tensor {}{}", catalog_.path, quote(name), advice));
}

}  // namespace stfs::adapters
