// The model that adapters are merged into, as they see it: its tensors under any of their
// spellings, its configs, and which tensors hold its vocabulary.
#pragma once

#include "catalog/adapters/adapter.h"
#include "catalog/config/vocabulary.h"
#include "catalog/name_matcher.h"

namespace stfs::adapters {

// A tensor of the base, by its number. The shown ones have their positions in the catalog. After
// them come those that a filter removed, and then those that merging may add.
using Target = uint32_t;

// A component's config, embedding and head.
struct Part {
  std::optional<json::Document> document;
  std::vector<Target> embeddings;
  std::optional<Target> head;  // If it is tied and not stored, it is one that merging may add.

  std::optional<Target> lone_head;  // A head for which no embedding is stored.

  json::Node config() const { return document ? document->top() : json::Node(); }
  // A setting of the language model: in `text_config`, or else at the top.
  json::Node setting(std::string_view key) const {
    return config()["text_config"][key].or_else(config()[key]);
  }
  std::optional<bool> tie_flag() const { return tie_flag_of(config()); }
};

class BaseModel {
 public:
  BaseModel(Catalog& catalog, const EditOptions& options);

  const Entry& operator[](Target target) const { return entries_[target]; }
  uint32_t size() const { return entries_.size(); }
  std::string name_of(Target target) const { return catalog_.full_name(entries_[target]); }
  bool is_stored(Target target) const { return target < stored_count_; }
  // Whether it would be shown: no filter takes it out.
  bool is_kept(Target target) const { return is_kept_[target]; }

  const Catalog& catalog() const { return catalog_; }
  std::span<const Part> parts() const { return parts_; }
  const Part& part_of(Target target) const { return parts_[entries_[target].component()]; }

  // The tensor that the adapter would call `name`. Refuses a name that is ambiguous.
  std::optional<Target> find(const Adapter& adapter, const Prefix& prefix,
                             std::string_view name) const;
  // The same, but refuses a name that is not there, and suggests others.
  Target require(const Adapter& adapter, const Origin& origin, std::string_view name) const;

  // A tensor that the base lacks. It has the values of `like`, and is exported with `neighbour`.
  Target add(const Entry& like, std::string_view name, const Entry& neighbour);

 private:
  struct Names {
    NameMatcher dotted;
    NameMatcher flattened{NameMatcher::Separators::underscores};
  };

  void index(Target target);
  void find_vocabulary(uint16_t component);

  Catalog& catalog_;
  const EditOptions& options_;
  std::vector<Entry> entries_;
  uint32_t stored_count_;
  std::vector<bool> is_kept_;
  std::vector<Names> names_;  // These two are by component.
  std::vector<Part> parts_;
};

std::string_view module_of(std::string_view tensor);  // All but the last word.
bool is_inside_a_layer(std::string_view name);        // Some word of it is a number.

}  // namespace stfs::adapters
