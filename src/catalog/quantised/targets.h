// Finds a layer's entry among the `config_groups` of compressed-tensors.
#pragma once

#include <map>

#include "json/document.h"

namespace stfs::quantised {

class Targets {
 public:
  Targets() = default;
  // Fails with Damage, naming `path`, if a target is not a regular expression.
  Targets(json::Node groups, const std::string& path);

  // The group that has the layer's exact name, or else a `re:` that matches the start of the name,
  // or else the layer's class. It does not exist if there is no such group.
  json::Node find_group(std::string_view layer) const;

  // The same, but fails with Damage if there is none.
  json::Node group_of(std::string_view layer) const;

 private:
  class Pattern;

  std::vector<json::Node> all_;
  std::map<std::string_view, json::Node> by_name_;
  // compressed-tensors tries the patterns in the order of their text.
  std::map<std::string_view, std::pair<std::shared_ptr<const Pattern>, json::Node>> by_pattern_;
};

}  // namespace stfs::quantised
