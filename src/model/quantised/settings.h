// What a component's config, side files and headers say about its quantisation. They never decide
// which layers are quantised: a layer's own tensors do.
#pragma once

#include <map>

#include "format/json/document.h"
#include "model/catalog.h"
#include "model/quantised/targets.h"

namespace stfs::quantised {

// The files beside config.json that only describe a quantisation.
inline constexpr std::array<std::string_view, 3> settings_files = {
    "quantize_config.json", "quant_config.json", "hf_quant_config.json"};

// The key of a safetensors header in which ComfyUI lists its layers' formats.
inline constexpr std::string_view comfyui_metadata_key = "_quantization_metadata";

struct Settings {
  // Fails with Damage if a file is not JSON.
  Settings(const Catalog& catalog, const Component& component);

  // A key of the quantisation's config, or else of its side file.
  json::Node operator[](std::string_view key) const;

  bool is_declared() const { return !declared_in.empty(); }
  bool is_comfyui() const { return comfyui_metadata.has_value(); }

  std::string declared_in;         // The path of a file that says that the model is quantised.
  std::string method;              // In lower case; empty if none is named.
  std::string unsupported_reason;  // Empty unless no layer can be trusted to mean what it seems to.
  Dtype dtype = Dtype::bf16;

  std::vector<json::Document> documents;  // Which the nodes point into.
  json::Node config, side_file, mlx;
  std::map<std::string_view, json::Node> layers;  // By name: MLX's overrides, or ComfyUI's formats.
  std::optional<json::Document> comfyui_metadata;
  Targets targets;
  std::map<std::pair<const Source*, std::string_view>, const TorchQuantisation*> torch_tensors;
};

}  // namespace stfs::quantised
