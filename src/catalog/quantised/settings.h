// What a component's configs, side files and headers say about its quantisation. They never decide
// which layers are quantised: a layer's own tensors do.
#pragma once

#include <map>
#include <string>

#include "catalog/catalog.h"
#include "catalog/pattern.h"
#include "json/document.h"

namespace stfs::quantised {

// Finds a layer's entry among the `config_groups` of compressed-tensors.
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
  std::vector<json::Node> all_;
  std::map<std::string_view, json::Node> by_name_;
  // compressed-tensors tries the patterns in the order of their text.
  std::map<std::string_view, std::pair<Pattern, json::Node>> by_pattern_;
};

// The files beside config.json that only describe a quantisation.
inline constexpr std::array<std::string_view, 5> settings_files = {
    "quantize_config.json", "quant_config.json", "hf_quant_config.json", "quantization_config.json",
    "quanto_qmap.json"};

// The key of a safetensors header in which ComfyUI lists its layers' formats.
inline constexpr std::string_view comfyui_metadata_key = "_quantization_metadata";

// The keys of a header that only describe a quantisation.
inline constexpr std::array<std::string_view, 2> settings_keys = {comfyui_metadata_key,
                                                                  "quantization_config"};

// One place that says that the model is quantised.
struct Declaration {
  enum class Place : uint8_t { config, inner_config, side_file, header };

  std::string path;  // Of the file.
  Place place;
  std::string method;  // In lower case; empty if nothing tells.
  json::Node config;
};

struct Purpose {
  // If the catalog is a patch: the model that it applies to. That model's settings are used where
  // the patch has none.
  const Catalog* model = nullptr;
  // Only asks whether decoding would work. So a private config is an error, since reading it would
  // make the mount private; and most layers that need a read are passed over.
  bool is_trial = false;
};

struct Settings {
  // Fails with Damage if a file is not JSON.
  Settings(const Catalog& catalog, const Component& component, const Purpose& purpose);

  // A key of the first declaration that has it.
  json::Node operator[](std::string_view key) const;

  bool is_declared() const { return !declarations.empty(); }
  bool declares(std::string_view wanted) const {
    return std::ranges::count(declarations, wanted, &Declaration::method) > 0;
  }

  // Whether the settings that are given layer by layer are the same for both of these names.
  bool treats_alike(std::string_view layer, std::string_view other) const;

  std::vector<Declaration> declarations;  // Those in force, the most binding first.
  std::string method;                     // Of the first declaration.
  // Why the settings as a whole cannot be trusted, so that no layer is decoded. Usually empty.
  std::string refusal;
  std::optional<Dtype> dtype;
  bool has_conv1d = false;  // It is of GPT-2's family, whose matrices are [in,out].

  std::vector<const Source*> shown_beside;  // In a trial: the weights, which limit what is read.
  std::vector<json::Document> documents;    // They own what the nodes point to.
  json::Node mlx;
  std::map<std::string_view, json::Node> layers;  // By name: MLX's overrides, or ComfyUI's formats.
  Targets targets;
  std::map<std::pair<const Source*, std::string_view>, const TorchQuantisation*> torch_tensors;
};

// In methods.cpp: the methods that a config may name, and the settings that each may have. Any
// other setting could change what the codes mean, so it is refused.

// The method that a config names, in lower case. Failing that, `implied`, which follows from where
// the config lies; and failing that, the method that its keys suggest. Empty if nothing tells.
std::string method_of(json::Node config, std::string_view implied);

// Describes what is not understood, as in "the method 'hqq'". Empty if all of it is.
std::string find_unknown_in_config(json::Node config, std::string_view method);

// These fail with Damage on an unknown setting, in the JSON that describes one weight.
void check_comfyui_layer(json::Node layer);
void check_bitsandbytes_state(json::Node state);

}  // namespace stfs::quantised
