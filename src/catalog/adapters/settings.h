// What an adapter's config, or its file's metadata, says of its tensors. Every setting is known, or
// else the adapter is refused.
#pragma once

#include <vector>

#include "catalog/pattern.h"
#include "json/document.h"

namespace stfs::adapters {

// Whether `ending` is all of `name`, or all that follows one of its dots.
bool ends_at_a_dot(std::string_view name, std::string_view ending);

struct Settings {
  enum class Kind { none, peft, mlx };

  // With no settings, a pair's scale is its own alpha over its rank, or 1.
  Settings() = default;
  // Reads the members whose keys start with `prefix`. `origin` names the text in messages.
  Settings(json::Document text, std::string_view prefix, const std::string& origin);

  double scale_of(std::string_view module, uint64_t pair_rank) const;
  // The tensor's name from the word on that modules_to_save names; empty if it names none.
  std::string_view saved_part_of(std::string_view tensor) const;
  bool saves(std::string_view tensor) const { return !saved_part_of(tensor).empty(); }
  // The rows that the module's trainable tokens replace. It does not exist if none are given.
  json::Node token_indices_of(std::string_view module) const;
  // The last parts of the target_parameters that belong to this module.
  std::vector<std::string_view> parameters_of(std::string_view module) const;

  // A number, unless one of the patterns matches the module.
  struct ByModule {
    std::optional<double> usual;
    std::vector<std::pair<Pattern, double>> patterns;

    std::optional<double> of(std::string_view module) const;
  };

  Kind kind = Kind::none;
  std::optional<json::Document> document;  // It owns the nodes and the views below.
  ByModule alpha;                          // For mlx-lm, the scale itself.
  ByModule rank;
  bool is_rank_stabilised = false;
  bool is_dora = false;
  bool is_fan_in_fan_out = false;
  bool has_up_bias = false;
  bool keeps_tie = false;
  std::vector<std::string_view> saved_modules;
  std::vector<std::string_view> parameters;
  json::Node token_indices;
  std::string_view task;
  std::string_view model_class;
};

}  // namespace stfs::adapters
