// The one step that makes a model's config true after all edits.
//
// A config need not count what is stored: DeepSeek stores a further layer, and Mllama more rows
// than it has tokens. So nothing is counted afresh. The follower remembers the model as its config
// knew it, is told how the edits renumber layers, and changes each setting by what was added or
// removed.
#pragma once

#include "catalog/config/layer_settings.h"

namespace stfs {

class ConfigFollower {
 public:
  ConfigFollower() = default;  // It does nothing.
  explicit ConfigFollower(const Catalog& catalog);

  // Gives a tensor's names after an edit: none if it is dropped, and several if it is repeated.
  using NewNames = FunctionRef<std::vector<std::string>(uint16_t component, std::string_view name)>;

  // Call it before the edit, with the catalog that the edit is given.
  void follow(Catalog& catalog, NewNames new_names);
  // Later differences between a head and its embedding are the edits' doing. lora= unties by
  // itself.
  void remember_ties(const Catalog& catalog);

  // Fills in `config_changes`. With `is_strict`, a setting that cannot follow is an error, and
  // otherwise an inconsistency.
  void finish(Catalog& catalog, bool is_strict);

 private:
  using Layer = std::tuple<uint16_t, std::string, uint64_t>;  // Component, stack and number.
  struct MetadataLink {
    size_t file;
    size_t pair;
    bool is_value_a_name;  // Then the key is a further name of that tensor. Otherwise the key is
                           // the name.
  };
  class ComponentFollower;

  void drop_stale_metadata(Catalog& catalog) const;

  std::vector<Entry> before_;
  std::vector<Entry> vocabulary_before_edits_;
  std::map<Layer, std::pair<std::string, uint64_t>> origins_;
  std::vector<MetadataLink> links_;
};

// Warnings for a folder whose config promises a layer or a token that it does not store.
std::vector<std::string> find_what_config_lacks(const Catalog& catalog);

}  // namespace stfs
