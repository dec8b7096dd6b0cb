#include "model/quantised/settings.h"

#include "base/text.h"
#include "format/limits.h"
#include "format/pytorch/torch_dtype.h"

namespace stfs::quantised {
namespace {

using json::Node;

Node read_file(Settings& settings, const Folder& folder, std::string_view name) {
  if (!folder.has(name)) return Node();
  const SourcePtr source = folder.open(name);
  check_header_size(source->path(), "text", source->size());
  std::string text = source->read_string(0, source->size());
  source->verify();
  return settings.documents.emplace_back(std::move(text), source->path()).top();
}

std::optional<Dtype> dtype_in(Node config) {
  const std::string_view name = config["dtype"].or_else(config["torch_dtype"]).string();
  const TorchDtype* known = torch_dtype_named(name.substr(name.rfind('.') + 1));
  return known != nullptr && known->dtype && is_conversion_target(*known->dtype) ? known->dtype
                                                                                 : std::nullopt;
}

void read_config(Settings& settings, const Folder& folder) {
  const Node top = read_file(settings, folder, "config.json");
  const Node text = top["text_config"];
  settings.dtype = dtype_in(top).value_or(dtype_in(text).value_or(Dtype::bf16));
  settings.config = top["quantization_config"]
                        .or_else(text["quantization_config"])
                        .or_else(top["compression_config"]);
  settings.mlx = top["quantization"].or_else(settings.config);
  if (settings.mlx["bits"].exists() || !settings.config.members().empty()) {
    settings.declared_in = folder.path_of("config.json");
  }
  for (const auto& [name, value] : settings.mlx.members()) {
    if (value.is_object()) settings.layers[name] = value;
  }
}

// Such a file may be alone, and then its name tells the method. A stale one, which an earlier
// method left, does not count.
void read_side_file(Settings& settings, const Folder& folder) {
  constexpr std::array<std::string_view, settings_files.size()> methods = {"gptq", "awq",
                                                                           "modelopt"};
  for (size_t i = 0; i < settings_files.size() && !settings.side_file.exists(); ++i) {
    const Node top = read_file(settings, folder, settings_files[i]);
    if (!top.is_object()) continue;
    const std::string method = top["quant_method"].has_value()
                                   ? lower_case(top["quant_method"].string())
                                   : std::string(methods[i]);
    if (!settings.method.empty() && settings.method != method) continue;
    settings.side_file = top["quantization"].or_else(top);
    settings.method = method;
    if (!settings.is_declared()) settings.declared_in = folder.path_of(settings_files[i]);
  }
}

void read_headers(Settings& settings, std::span<const WeightFile> files) {
  for (const WeightFile& file : files) {
    for (const TorchQuantisation& each : file.quantisations) {
      settings.torch_tensors[{file.source.get(), each.name}] = &each;
    }
    for (const auto& [key, value] : file.metadata) {
      if (key != comfyui_metadata_key) continue;
      settings.comfyui_metadata = settings.documents.emplace_back(
          value, fmt::format("{}: its {}", file.source->path(), key));
      for (const auto& [name, format] : settings.comfyui_metadata->top()["layers"].members()) {
        settings.layers[name] = format;
      }
      if (!settings.is_declared()) settings.declared_in = file.source->path();
    }
  }
}

std::string unless_one_of(std::string_view what, std::string_view value,
                          std::initializer_list<std::string_view> known) {
  if (value.empty() || is_one_of(lower_case(value), known)) return "";
  return fmt::format("its {} is {}", what, quote(value));
}

std::string unsupported_in_modelopt(const Settings& settings) {
  std::vector<Node> algorithms{settings["quant_algo"]};
  for (const auto& [name, layer] : settings["quantized_layers"].members())
    algorithms.push_back(layer["quant_algo"]);
  for (const Node algorithm : algorithms) {
    std::string reason = unless_one_of("ModelOpt algorithm", algorithm.string(),
                                       {"fp8", "nvfp4", "w4a16_nvfp4", "mixed_precision"});
    if (!reason.empty()) return reason;
  }
  return "";
}

std::string unsupported_in_compressed_tensors(const Settings& settings) {
  if (!settings["transform_config"].members().empty())
    return "its transform_config rotates the weights";
  std::string reason =
      unless_one_of("sparse format", settings["sparsity_config"]["format"].string(), {"dense"});
  std::vector<Node> formats{settings["format"]};
  for (const auto& [name, group] : settings["config_groups"].members())
    formats.push_back(group["format"]);
  for (size_t i = 0; i < formats.size() && reason.empty(); ++i) {
    reason = unless_one_of(
        "format", formats[i].string(),
        {"dense", "mixed-precision", "int-quantized", "float-quantized", "naive-quantized",
         "mxfp8-quantized", "pack-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized"});
  }
  return reason;
}

// Other layouts reuse the same tensor names, so only the config can tell.
std::string find_unsupported(const Settings& settings) {
  const std::string& method = settings.method;
  const Node layout = settings["checkpoint_format"].or_else(settings["format"]);
  if (method == "gptq") {
    const bool is_marlin = settings["is_marlin_format"].boolean() == true;
    return unless_one_of("GPTQ layout", is_marlin ? "marlin" : layout.string(),
                         {"gptq", "gptq_v2"});
  }
  if (method == "awq") {
    if (lower_case(settings["backend"].string()) == "llm-awq") return "its AWQ layout is 'llm-awq'";
    const std::string reason = unless_one_of("AWQ layout", layout.string(), {"gemm"});
    return reason.empty() ? unless_one_of("AWQ layout", settings["version"].string(), {"gemm"})
                          : reason;
  }
  if (method == "modelopt") return unsupported_in_modelopt(settings);
  if (method == "compressed-tensors") return unsupported_in_compressed_tensors(settings);
  return unless_one_of("quantisation method", method,
                       {"fp8", "mxfp8", "fbgemm_fp8", "mxfp4", "bitsandbytes"});
}

}  // namespace

Settings::Settings(const Catalog& catalog, const Component& component) {
  read_config(*this, *component.folder);
  method = lower_case(config["quant_method"].string());
  if (method.empty() && config["quant_algo"].exists()) method = "modelopt";
  read_side_file(*this, *component.folder);
  read_headers(*this, catalog.files_of(component));
  unsupported_reason = find_unsupported(*this);
  if (method == "compressed-tensors") targets = Targets(config["config_groups"], declared_in);
}

Node Settings::operator[](std::string_view key) const {
  const Node found = config[key];
  return found.has_value() || !side_file[key].exists() ? found : side_file[key];
}

}  // namespace stfs::quantised
