// How the writers of adapters spell their keys: a prefix, a module's name, and an ending. Each
// prefix and each ending is a row of a table in keys.cpp.
#pragma once

#include <set>

#include "catalog/catalog.h"

namespace stfs {

// The files among the catalog's that are adapters, of LoRA or of any other kind.
std::set<const Source*> adapter_files(const Catalog& catalog);
bool has_adapter(const Catalog& catalog);
bool is_adapter(const Catalog& catalog);  // It holds nothing else.

namespace adapters {

// mlx-lm writes no prefix, and neither does a bare state dict.
enum class Writer : uint8_t { unknown, peft, diffusers, kohya, comfyui };

struct Prefix {
  std::string_view text;
  Writer writer;
  std::string_view components;  // What a pipeline may call the part, as words; empty for any part.
};

// What a tensor is to its module.
enum class Slot : uint8_t {
  down,
  up,
  alpha,
  up_bias,
  magnitudes,
  weight_difference,
  bias_difference,
  tokens,
  whole,     // It replaces a tensor. This and those below are not among a module's slots.
  original,  // A copy of what a whole tensor replaces.
  foreign,   // It belongs to a method other than LoRA.
};

inline constexpr size_t slot_count = static_cast<size_t>(Slot::whole);

// How a pair gives its delta: up·down; the transpose of that; or, in mlx-lm, by the kind of layer.
enum class PairForm : uint8_t { linear, embedding, mlx };

struct Key {
  const Prefix* prefix;
  std::string name;  // Of the module; for a whole tensor, of the tensor.
  Slot slot;
  PairForm form;
  size_t wrappers;  // How many times "base_layer" was taken from the name.
};

Key parse_key(std::string_view key);

}  // namespace adapters
}  // namespace stfs
