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

// [FACTOR:]SOURCE
struct ScaledSource {
  std::string source;
  double factor = 1;
};

struct EditOptions {
  bool dequantise = false;
  bool keeps_codes = false;    // nodequantize
  bool judges_values = false;  // For `check` and `diff`, which decode even without `dequantize`.
  std::vector<ScaledSource> averaged;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  std::string strip;
  std::vector<RenameRule> renames;
  std::vector<ScaledSource> adapters;
  std::vector<ScaledSource> added;
  std::vector<ViewRule> views;
  std::optional<Dtype> dtype;
  std::vector<std::string> patches;

  bool decodes_unasked() const { return judges_values && !dequantise && !keeps_codes; }
  bool filters() const { return !include.empty() || !exclude.empty(); }
  bool sums() const { return !averaged.empty() || !adapters.empty() || !added.empty(); }
  bool is_empty() const {
    return !dequantise && !filters() && strip.empty() && renames.empty() && views.empty() &&
           !sums() && !dtype && patches.empty();
  }
};

}  // namespace stfs
