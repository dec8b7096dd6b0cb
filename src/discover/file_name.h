// What the name of a file in a model's folder says about it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stfs {

struct WeightFormat;

// The "00002-of-00005" in a shard's name.
struct Numbering {
  uint64_t number;
  uint64_t total;
  std::string before;  // The name, around the shard's own number.
  std::string after;
  size_t digits;

  std::string name_of(uint64_t shard) const;
};

std::optional<Numbering> numbering_of(std::string name);

struct FileName {
  std::string name;
  const WeightFormat* format;
  bool is_index;
  std::string stem;     // Without extension, variant or numbering: "model".
  std::string variant;  // Empty for a plain file.
  std::optional<Numbering> numbering;
};

// Whether this is a file that torch.save wrote, and that a trainer needs only to resume its run.
bool is_trainer_state(std::string_view stem);

// Gives nothing unless `name` is that of weights or of their index. `extra_variant` counts as a
// variant beside the usual ones.
std::optional<FileName> classify(std::string_view name, std::string_view extra_variant);

// What is left of a stem without the framework's name, so that the files of one model agree:
// "pytorch_model", "tf_model" and "model" all give "model".
std::string family_of(std::string_view stem);

// Mistral's and Meta's own layout, as in consolidated.safetensors and consolidated.00.pth.
bool is_consolidated(std::string_view stem);

// Whether some library looks for a whole model under such a name, in whatever format.
bool has_name_of_a_model(const FileName& file);

bool is_index_name(const std::string& name);

// Whether this is the name of a config, or of a tokenizer's file.
bool is_side_file_name(const std::string& name);

// PEFT's name for an adapter's weights, without the extension.
inline constexpr std::string_view adapter_stem = "adapter_model";

}  // namespace stfs
