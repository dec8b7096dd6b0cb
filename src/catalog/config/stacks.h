// A model's stacks of numbered layers, and the settings of its config that count them.
//
// No architecture is known here, only the usual names of the counts. A count belongs to the stack
// whose words agree with its own (encoder, decoder, vision, ...) and whose length it fits best.
#pragma once

#include "base/layer_names.h"
#include "catalog/catalog.h"
#include "json/document.h"

namespace stfs {

using ConfigPath = std::vector<std::string>;

// An object of a config, and the keys that lead to it.
struct ConfigSection {
  ConfigPath path;
  json::Node node;

  ConfigPath path_of(std::string_view key) const;
};

// The top, and the configs that are nested in it.
std::vector<ConfigSection> sections_of(json::Node config);

// Whether a setting with these keys could be about the tensors that have this name or prefix.
bool may_describe(const ConfigPath& keys, std::string_view name);

struct LayerStack {
  struct Count {
    ConfigSection section;
    std::string key;
    uint64_t value;
    bool is_implied = false;  // The config leaves it out, since it equals the encoder's.
    bool is_a_list = false;   // The config has no number, but an entry for each layer.
  };

  std::string prefix;
  std::set<uint64_t> numbers;
  // For each number, a hash of the names in that layer. Layers of one kind have the same.
  std::map<uint64_t, size_t> forms;
  uint64_t tensors = 0;
  std::vector<Count> counts;

  uint64_t length() const { return *numbers.rbegin() + 1; }
};

// Those of one component. `config` may be missing.
std::vector<LayerStack> stacks_of(std::span<const Entry> entries, uint16_t component,
                                  json::Node config);

bool is_layer_count(std::string_view key);

}  // namespace stfs
