// A tensor's path as words and layer numbers, and the folding of paths that differ only in those.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace stfs {

struct NamePart {
  std::string_view text;
  std::string_view separator;  // What follows it; empty at the end.
  bool is_number;              // Such as "17", or "{0..29}" once layers are folded.
};

// Dots and slashes divide. So do underscores where a number stands between two of them,
// as in "lora_unet_down_blocks_0_attn".
std::vector<NamePart> parts_of(std::string_view name);

// The name of these parts, with `stand_in` for each number.
std::string pattern_of(const std::vector<NamePart>& parts, std::string_view stand_in);

// A name around a word that is a number: "model.layers", 3, ".mlp.weight".
struct LayerName {
  std::string_view stack;
  uint64_t number;
  std::string_view rest;

  std::string_view kind() const { return rest.substr(rest.empty() ? 0 : 1); }
};

// By the first number between dots, which is what a loader and a config count as a layer.
std::optional<LayerName> layer_of_name(std::string_view name);
std::optional<LayerName> layer_in(std::string_view stack, std::string_view name);

// By the first number among `parts_of`, which is what tables and figures show as a layer.
std::optional<LayerName> layer_of_path(std::string_view path);

struct FoldedName {
  std::string path;  // Such as "layers.{0..29}.weight". A shell expands it to exactly their paths.
  uint32_t example;  // The caller's number for the first of them.
  uint64_t count = 1;
};

// Only names with the same `type_of(example)` fold. The result is in the order of the examples.
// Experts fold before their layers do, so two layers fold only if they have the same experts.
std::vector<FoldedName> fold_layers(std::vector<FoldedName> names,
                                    FunctionRef<std::string(uint32_t)> type_of);

}  // namespace stfs
