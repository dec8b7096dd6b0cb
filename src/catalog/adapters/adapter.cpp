#include "catalog/adapters/adapter.h"

#include <filesystem>

#include "base/scratch.h"
#include "base/text.h"
#include "catalog/edits/sums.h"
#include "catalog/load.h"
#include "discover/file_name.h"
#include "discover/shard_index.h"
#include "io/config.h"
#include "view/tensor_content.h"

namespace stfs::adapters {
namespace {

constexpr std::string_view config_name = "adapter_config.json";
constexpr std::string_view metadata_key = "lora_adapter_metadata";

// A trainer's folder has earlier saves and other weights beside these.
constexpr std::array usual_file_names{"adapter_model.safetensors", "adapter_model.bin",
                                      "adapters.safetensors", "pytorch_lora_weights.safetensors",
                                      "pytorch_lora_weights.bin"};

// sentence-transformers saves the modules that follow the transformer beside its adapter.
void refuse_further_modules(const Folder& folder) {
  if (!folder.has("modules.json")) return;
  for (const std::string& module : read_module_folders(folder)) {
    for (const char* name : {"/model.safetensors", "/pytorch_model.bin"}) {
      if (module.empty() || !folder.has(module + name)) continue;
      fail(ENOTSUP,
           "cannot merge {}: {} holds weights that are no part of the adapter; name the adapter's "
           "own file, and then copy that module and modules.json into the export",
           folder.path(), quote(module + name));
    }
  }
}

void open_files(Adapter& adapter, const Catalog& base, const std::string& source) {
  auto [location, options] = locate_operand(base, source);
  if (location.file && location.file->path().ends_with(config_name)) location.file.reset();
  adapter.path = location.file ? location.file->path() : location.folder->path();
  if (!location.file) refuse_further_modules(*location.folder);
  for (const char* name : usual_file_names) {
    if (!location.file && location.folder->has(name)) location.file = location.folder->open(name);
  }
  adapter.files = load_catalog(std::move(location), options);
  const Catalog& files = adapter.files;
  if (files.size() == 0) fail(EINVAL, "the adapter {} holds no tensor", adapter.path);
  const bool is_one_set =
      files.files.size() == 1 || files.components[0].has_index() || files.components[0].is_joined;
  if (files.components.size() > 1 || !is_one_set) {
    fail(EINVAL, "{} holds several files of weights; name an adapter's own file, such as {}",
         adapter.path, files.files[0].source->path());
  }
  for (const Finding& finding : files.findings) {
    if (finding.severity == Severity::omission)
      fail(ENOTSUP, "cannot merge {}: {}", adapter.path, finding.text);
  }
}

class AdapterReader {
 public:
  explicit AdapterReader(Adapter& adapter) : adapter_(adapter) {
    for (const Entry& entry : adapter.files.entries) keys_.push_back(parse_key(entry.name()));
    for (const auto& [key, value] : adapter.files.files[0].metadata) {
      if (key == metadata_key) metadata_.emplace(value, metadata_origin());
    }
  }

  void run() {
    adapter_.settings[""] = read_config_file();
    const auto changes_a_module = [](const Key& key) {
      return key.slot != Slot::whole && key.slot != Slot::alpha && key.slot != Slot::magnitudes;
    };
    if (std::ranges::none_of(keys_, changes_a_module) && adapter_.config().saved_modules.empty()) {
      fail(EINVAL,
           "{} is not a LoRA adapter: none of its keys, such as {}, names a factor; for a "
           "whole model there are add=, average= and patch=",
           adapter_.path, quote(adapter_.files[0].name()));
    }
    for (uint32_t i = 0; i < keys_.size(); ++i) place(keys_[i], adapter_.files[i]);
    for (const Module& module : adapter_.modules) check(module);
    warn_of_another_rank();
    const auto is_given = [](const auto& each) { return each.second.kind != Settings::Kind::none; };
    if (metadata_ && (!metadata_->top().is_object() || !metadata_->top().members().empty()) &&
        std::ranges::none_of(adapter_.settings, is_given)) {
      adapter_.refuse(metadata_key, "it has no settings for the components that the keys name");
    }
    const json::Node indices = adapter_.config().token_indices;
    if ((!indices.items().empty() || !indices.members().empty()) &&
        std::ranges::count(keys_, Slot::tokens, &Key::slot) == 0) {
      adapter_.refuse("trainable_token_indices", "no key has the rows of those tokens");
    }
  }

 private:
  // The scale goes by the factors' own rank, but the config's alpha may then be another run's too.
  void warn_of_another_rank() {
    const Settings& config = adapter_.config();
    if (config.kind != Settings::Kind::peft || !config.parameters.empty()) return;
    const json::Node top = config.document->top();
    const std::optional<int64_t> rank = top["r"].integer();
    const auto has_that_rank = [&](const Module& module) {
      return module[Slot::down] == nullptr || module[Slot::down]->shape().empty() ||
             std::cmp_equal(module[Slot::down]->shape()[0], *rank);
    };
    if (!rank || !top["rank_pattern"].members().empty() ||
        std::ranges::any_of(adapter_.modules, has_that_rank) || adapter_.modules.empty())
      return;
    Findings(adapter_.files.findings, false)
        .warn("{} gives r as {}, which is the rank of none of the factors; is it this adapter's?",
              folder().path_of(config_name), *rank);
  }

  const Folder& folder() const { return *adapter_.files.components[0].folder; }
  std::string stem() const {
    return std::filesystem::path(adapter_.files.files[0].source->path()).stem();
  }
  std::string metadata_origin() const {
    return fmt::format("the {} of {}", metadata_key, adapter_.files.files[0].source->path());
  }

  // Files of the other writers often share a folder, so a config there need not be theirs.
  Settings read_config_file() const {
    const Prefix& prefix = *keys_[0].prefix;
    const bool is_its_own = prefix.writer == Writer::peft || stem() == adapter_stem ||
                            std::ranges::count(keys_, PairForm::mlx, &Key::form) > 0 ||
                            (prefix.writer == Writer::unknown && !metadata_);
    // GPT-2's own names start like the keys of diffusers.
    const bool is_in_doubt = !is_its_own && prefix.text == "transformer." && !metadata_ &&
                             !stem().starts_with("pytorch_lora_weights");
    if (!(is_its_own || is_in_doubt) || !folder().has(config_name)) return {};
    if (is_in_doubt) {
      fail(EINVAL,
           "{} may or may not give the scale of {}; call that file adapter_model.safetensors if it "
           "does, and move it to another folder if not",
           folder().path_of(config_name), adapter_.path);
    }
    const SourcePtr source = folder().open(config_name);
    return {read_config(*source), "", source->path()};
  }

  const Settings& settings_for(const Prefix& prefix, std::string_view key) {
    if (adapter_.config().kind != Settings::Kind::none) return adapter_.config();
    const std::string_view name = prefix.text.empty() ? "." : prefix.text;
    if (const auto known = adapter_.settings.find(name); known != adapter_.settings.end())
      return known->second;
    if (metadata_ && !metadata_->top().members().empty()) {
      // A pipeline's fields start with their component, and a lone model's do not.
      const auto has_start = [&](const auto& member) {
        return member.first.starts_with(prefix.text);
      };
      const bool is_prefixed = std::ranges::any_of(metadata_->top().members(), has_start);
      if (is_prefixed || metadata_->top()["lora_alpha"].exists()) {
        return adapter_.settings[name] =
                   Settings(*metadata_, is_prefixed ? prefix.text : "", metadata_origin());
      }
    }
    if (prefix.writer == Writer::peft || prefix.writer == Writer::unknown ||
        (prefix.writer == Writer::diffusers && stem() == adapter_stem)) {
      adapter_.refuse(key, fmt::format("its scale is unknown, as {} is missing",
                                       folder().path_of(config_name)));
    }
    return adapter_.settings[name];
  }

  void place(const Key& key, const Entry& entry) {
    if (key.slot == Slot::original) return;
    const bool takes_wholes =
        key.prefix->writer != Writer::kohya && key.prefix->writer != Writer::comfyui;
    if (key.slot == Slot::foreign || (key.slot == Slot::whole && !takes_wholes))
      adapter_.refuse(entry.name(), "it is no key of a LoRA adapter that we know");
    const Origin origin{key.name, key.prefix, &settings_for(*key.prefix, entry.name()),
                        key.wrappers};
    const bool may_be_integer = key.slot == Slot::whole || key.slot == Slot::alpha;
    if (may_be_integer ? !is_real(entry.dtype()) : kind_of(entry.dtype()) != DtypeKind::floating)
      adapter_.refuse(entry.name(), fmt::format("it is {}, not floats", code_of(entry.dtype())));
    if (key.slot == Slot::whole) return adapter_.wholes.push_back({origin, &entry});

    const auto [number, is_new] =
        numbers_.try_emplace({key.prefix, key.name, key.wrappers}, adapter_.modules.size());
    Module& module =
        is_new ? adapter_.modules.emplace_back(Module{origin}) : adapter_.modules[number->second];
    if (const Entry* other = module[key.slot])
      adapter_.refuse(entry.name(), fmt::format("it repeats {}", quote(other->name())));
    if (key.slot == Slot::down || key.slot == Slot::up) {
      if ((module[Slot::down] != nullptr || module[Slot::up] != nullptr) && module.form != key.form)
        adapter_.refuse(entry.name(), "the other half of its pair is of another kind");
      module.form = key.form;
    }
    module.slots[static_cast<size_t>(key.slot)] = &entry;
  }

  void check(const Module& module) const {
    const Settings& settings = *module.settings;
    const auto has = [&](Slot slot) { return module[slot] != nullptr; };
    const auto require = [&](bool condition, std::string_view reason) {
      if (!condition) adapter_.refuse(module.name, reason);
    };
    require(has(Slot::down) == has(Slot::up), "it has only one of the two factors of a pair");
    require(has(Slot::down) || !(has(Slot::alpha) || has(Slot::up_bias) || has(Slot::magnitudes)),
            "it has a part of a pair, but neither factor");
    if (!has(Slot::down)) return;
    require((module.form == PairForm::mlx) == (settings.kind == Settings::Kind::mlx),
            "its keys and its adapter_config.json are not by the same writer");
    require(!has(Slot::alpha) || module[Slot::alpha]->count() == 1, "its alpha is not one number");
    require(!has(Slot::magnitudes) || !(has(Slot::up_bias) || has(Slot::weight_difference)),
            "DoRA cannot be combined with a bias or a difference");
    if (settings.kind == Settings::Kind::none) return;
    require(!has(Slot::alpha),
            "it has an alpha of its own, and the adapter's settings give one too");
    require(has(Slot::magnitudes) == settings.is_dora,
            settings.is_dora ? "use_dora is set, but it has no magnitudes"
                             : "it has DoRA's magnitudes, but use_dora is not set");
    require(has(Slot::up_bias) == settings.has_up_bias,
            settings.has_up_bias ? "lora_bias is set, but it has no lora_B.bias"
                                 : "it has a lora_B.bias, but lora_bias is not set");
  }

  Adapter& adapter_;
  std::vector<Key> keys_;  // One for each entry.
  std::optional<json::Document> metadata_;
  std::map<std::tuple<const Prefix*, std::string, size_t>, size_t> numbers_;  // Of the modules.
};

}  // namespace

Adapter::Adapter(const Catalog& base, const ScaledSource& source) : strength(source.factor) {
  open_files(*this, base, source.source);
  AdapterReader(*this).run();
}

void Adapter::refuse(std::string_view name, std::string_view reason) const {
  fail(EINVAL, "{}: cannot merge {}: {}", path, quote(name), reason);
}

bool have_same_values(Tensor a, Tensor b) {
  if (a.layout.shape() != b.layout.shape()) return false;
  if (a.dtype() != b.dtype()) {
    a.convert_to(Dtype::f64);
    b.convert_to(Dtype::f64);
  }
  const TensorContent first(std::move(a));
  const TensorContent second(std::move(b));
  const Scratch buffer(512 * KiB);
  for (uint64_t offset = 0, length = 0; offset < first.size(); offset += length) {
    length = std::min(first.size() - offset, 256 * KiB);
    first.read(offset, buffer.bytes().first(length));
    second.read(offset, buffer.bytes().last(length));
    if (text_of(buffer.bytes().first(length)) != text_of(buffer.bytes().last(length))) return false;
  }
  return true;
}

}  // namespace stfs::adapters
