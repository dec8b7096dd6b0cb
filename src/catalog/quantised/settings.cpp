#include "catalog/quantised/settings.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/pytorch/torch_dtype.h"
#include "io/config.h"

namespace stfs::quantised {
namespace {

using json::Node;
using Place = Declaration::Place;

Node read_file(Settings& settings, const Folder& folder, std::string_view name) {
  if (!folder.has(name)) return Node();
  const SourcePtr source = settings.shown_beside.empty()
                               ? folder.open(name)
                               : folder.open_if_shareable(name, settings.shown_beside);
  if (!source) fail(EACCES, "not every reader of this mount could read {}", folder.path_of(name));
  return settings.documents.emplace_back(stfs::read_config(*source)).top();
}

std::optional<Dtype> dtype_in(Node config) {
  const std::string_view name = config["dtype"].or_else(config["torch_dtype"]).string();
  const TorchDtype* known = torch_dtype_named(after_last('.', name));
  return known != nullptr && known->dtype && is_conversion_target(*known->dtype) ? known->dtype
                                                                                 : std::nullopt;
}

void declare(Settings& settings, const std::string& path, Place place, Node config,
             std::string_view implied_method = "") {
  if (config.members().empty()) return;
  // ModelOpt wraps its settings in a further object.
  const Node wrapped = config["quantization"];
  const std::string method = method_of(config, method_of(wrapped, implied_method));
  if (wrapped.is_object()) settings.declarations.push_back({path, place, method, wrapped});
  settings.declarations.push_back({path, place, method, config});
}

// A model of several parts has a config for each, such as `text_config`, inside its own.
void read_parts(Settings& settings, const std::string& path, Node config, int depth) {
  settings.has_conv1d |=
      is_one_of(config["model_type"].string(),
                {"gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp", "clvp_decoder"});
  if (depth > 0) declare(settings, path, Place::inner_config, config["quantization_config"]);
  if (depth == 2) return;
  read_parts(settings, path, config["text_config"], depth + 1);
  for (const auto& [key, part] : config.members()) {
    if (part.is_object() && key != "text_config" && !key.starts_with("quantization"))
      read_parts(settings, path, part, depth + 1);
  }
}

void read_config(Settings& settings, const Folder& folder, std::string_view name) {
  const Node top = read_file(settings, folder, name);
  const std::string path = folder.path_of(name);
  if (!settings.dtype) settings.dtype = dtype_in(top);
  if (!settings.dtype) settings.dtype = dtype_in(top["text_config"]);
  const Place place = settings.is_declared() ? Place::side_file : Place::config;
  const Node plain = top["quantization"];
  declare(settings, path, place, top["quantization_config"]);
  declare(settings, path, place, top["compression_config"]);
  declare(settings, path, place, plain, plain["bits"].exists() ? "mlx" : "");
  read_parts(settings, path, top, 0);
}

void read_side_files(Settings& settings, const Folder& folder) {
  constexpr std::array<std::string_view, settings_files.size()> implied_methods = {
      "gptq", "awq", "modelopt", "", "quanto"};
  for (size_t i = 0; i < settings_files.size(); ++i) {
    declare(settings, folder.path_of(settings_files[i]), Place::side_file,
            read_file(settings, folder, settings_files[i]), implied_methods[i]);
  }
}

void read_headers(Settings& settings, std::span<const WeightFile> files) {
  std::set<std::string_view> seen;  // Each shard may repeat them.
  for (const WeightFile& file : files) {
    for (const TorchQuantisation& each : file.quantisations) {
      settings.torch_tensors[{file.source.get(), each.name}] = &each;
    }
    for (const auto& [key, value] : file.metadata) {
      if (std::ranges::count(settings_keys, key) == 0 || !seen.insert(value).second) continue;
      const std::string& path = file.source->path();
      const Node config =
          settings.documents.emplace_back(value, fmt::format("{}: its {}", path, key)).top();
      declare(settings, path, Place::header, config, key == comfyui_metadata_key ? "comfyui" : "");
    }
  }
}

void read_component(Settings& settings, const Catalog& catalog, const Component& component) {
  const std::span<const WeightFile> files = catalog.files_of(component);
  // Mistral publishes two formats in one folder, each with its own config.
  std::array<std::string_view, 2> configs = {"config.json", "params.json"};
  const std::filesystem::path first = files.empty() ? "" : files[0].source->path();
  if (first.filename().native().starts_with("consolidated")) std::swap(configs[0], configs[1]);
  for (const std::string_view name : configs) read_config(settings, *component.folder, name);
  read_side_files(settings, *component.folder);
  read_headers(settings, files);
}

// A model that was quantised anew may keep the side files and inner configs of its former method.
// But ModelOpt adds its file to an FP8 model whose other layers stay as they were.
void choose_method(Settings& settings) {
  std::vector<Declaration>& all = settings.declarations;
  const auto named = std::ranges::find_if(all, [](const auto& d) { return !d.method.empty(); });
  settings.method = named != all.end() ? named->method : settings["bits"].exists() ? "mlx" : "";
  for (Declaration& each : all) {
    if (each.method.empty()) each.method = settings.method;
  }
  std::erase_if(all, [&](const Declaration& each) {
    return each.method != settings.method && each.place != Place::config &&
           each.place != Place::header && !(each.method == "modelopt" && settings.method == "fp8");
  });
}

// Other layouts reuse the same tensor names, so only the settings can tell.
std::string find_refusal(const Settings& settings) {
  std::string gptq_layout;
  for (const auto& [path, place, method, config] : settings.declarations) {
    if (const std::string unknown = find_unknown_in_config(config, method); !unknown.empty())
      return fmt::format("{}: cannot dequantise: {} is not known here", path, unknown);
    for (const std::string_view key : {"checkpoint_format", "format"}) {
      const std::string layout = lower_case(config[key].string());
      if (method != "gptq" || layout.empty()) continue;
      if (!gptq_layout.empty() && layout != gptq_layout) {
        return fmt::format("{}: cannot dequantise: its {} is {}, but another setting says {}", path,
                           key, quote(layout), quote(gptq_layout));
      }
      gptq_layout = layout;
    }
  }
  return "";
}

void index_layers(Settings& settings) {
  for (const auto& [path, place, method, config] : settings.declarations) {
    const bool is_mlx = method == "mlx" && !settings.mlx.exists();
    if (is_mlx) settings.mlx = config;
    if (!is_mlx && method != "comfyui") continue;
    for (const auto& [name, value] : (is_mlx ? config : config["layers"]).members()) {
      if (value.is_object()) settings.layers[name] = value;
    }
  }
}

}  // namespace

Targets::Targets(json::Node groups, const std::string& path) {
  for (const auto& [name, group] : groups.members()) {
    if (!group["weights"].is_object()) continue;
    all_.push_back(group);
    for (const json::Node item : group["targets"].items()) {
      if (const std::string_view target = item.string(); target.starts_with("re:")) {
        const std::string_view text = target.substr(3);
        by_pattern_[target] = {Pattern(text, fmt::format("{}: the target {}", path, quote(text))),
                               group};
      } else {
        by_name_[target] = group;
      }
    }
  }
}

json::Node Targets::find_group(std::string_view layer) const {
  // The layer is quantised, so the only group is its own, under whichever class's name.
  if (all_.size() == 1) return all_[0];
  if (const auto exact = by_name_.find(layer); exact != by_name_.end()) return exact->second;
  Pattern::Allowance allowance;
  for (const auto& [text, target] : by_pattern_) {
    if (target.first.matches(layer, allowance)) return target.second;
  }
  const bool is_embedding =
      after_last('.', layer).starts_with("embed") && by_name_.contains("Embedding");
  const auto of_class = by_name_.find(is_embedding ? "Embedding" : "Linear");
  return of_class != by_name_.end() ? of_class->second : json::Node();
}

json::Node Targets::group_of(std::string_view layer) const {
  const json::Node group = find_group(layer);
  if (!group.exists()) fail_damaged("no entry of the config's config_groups is for this layer");
  return group;
}

Settings::Settings(const Catalog& catalog, const Component& component, const Purpose& purpose) {
  if (purpose.is_trial) shown_beside = catalog.sources();
  read_component(*this, catalog, component);
  if (const Catalog* model = purpose.model) {
    const auto same = std::ranges::find(model->components, component.path, &Component::path);
    const Component& patched = same != model->components.end() ? *same : model->components[0];
    if (!is_declared() && !patched.needs_no_config) read_component(*this, *model, patched);
  }
  choose_method(*this);
  refusal = find_refusal(*this);
  index_layers(*this);
  if (method == "compressed-tensors")
    targets = Targets((*this)["config_groups"], declarations[0].path);
}

bool Settings::treats_alike(std::string_view layer, std::string_view other) const {
  if (layer == other) return true;
  if (layers.contains(layer) || layers.contains(other)) return false;
  return targets.find_group(layer).is(targets.find_group(other));
}

Node Settings::operator[](std::string_view key) const {
  Node null;
  for (const Declaration& declaration : declarations) {
    const Node found = declaration.config[key];
    if (found.has_value()) return found;
    if (found.exists()) null = found;
  }
  return null;
}

}  // namespace stfs::quantised
