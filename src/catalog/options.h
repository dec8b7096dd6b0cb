// The options that edit a catalog. options/table.cpp spells them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "discover/location.h"
#include "view/grammar.h"

namespace stfs {

struct RenameRule {
  std::string from;
  std::string to;  // It has no more stars than `from`.
};

struct ViewRule {
  std::string glob;
  std::string text;  // Of the steps, for messages.
  ViewSpec spec;
};

struct DefineRule {
  std::string text;  // As it was typed.
  std::string name;
  std::vector<std::string> parts;  // Where a part's steps begin depends on the tensors' names.
};

struct LayersRule {
  std::string prefix;
  std::string index;
  std::vector<Step> steps;  // Of the index.
};

struct SetRule {
  std::string name;
  std::string index;
  std::string number;
  std::vector<Step> steps;  // Of the index.

  bool is_for_nonfinite() const { return index == "[nonfinite]"; }
  std::string text() const { return name + index + '=' + number; }
};

// [FACTOR:]SOURCE
struct ScaledSource {
  std::string source;
  double factor = 1;
};

struct EditOptions {
  bool dequantise = false;
  bool keeps_codes = false;    // nodequantize
  bool judges_values = false;  // For commands such as `check`, which decode unasked.
  std::vector<ScaledSource> averaged;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  std::string strip;
  std::vector<RenameRule> renames;
  std::vector<DefineRule> definitions;
  std::string like;
  std::vector<std::string> fills;
  std::vector<ScaledSource> adapters;
  std::vector<ScaledSource> added;
  std::vector<LayersRule> layers;
  std::vector<ViewRule> views;
  std::optional<Dtype> dtype;
  std::vector<std::string> patches;
  std::vector<SetRule> sets;
  bool is_for_companion = false;  // Then the filters need not match anything.

  bool decodes_unasked() const { return judges_values && !dequantise && !keeps_codes; }
  bool filters() const { return !include.empty() || !exclude.empty(); }
  bool sums() const { return !averaged.empty() || !adapters.empty() || !added.empty(); }
  bool goes_by_names() const {
    return filters() || sums() || !strip.empty() || !renames.empty() || !definitions.empty() ||
           !like.empty() || !layers.empty() || !views.empty() || !patches.empty() || !sets.empty();
  }
  bool is_empty() const { return !dequantise && !dtype && !goes_by_names(); }
};

}  // namespace stfs
