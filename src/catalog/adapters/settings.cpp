#include "catalog/adapters/settings.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "catalog/known_settings.h"

namespace stfs::adapters {
namespace {

constexpr auto peft_settings = std::to_array<KnownSettings>({
    // These change the result, and are read below.
    {"peft_type lora_alpha alpha_pattern use_rslora use_dora fan_in_fan_out lora_bias "
     "modules_to_save trainable_token_indices target_parameters ensure_weight_tying"},
    // These are evident from the keys, or matter only in training.
    {"r rank_pattern bias target_modules exclude_modules layers_to_transform layers_pattern "
     "task_type lora_dropout inference_mode base_model_name_or_path revision peft_version "
     "auto_mapping megatron_core qalora_group_size eva_config velora_config monteclora_config "
     "runtime_config loftq_config corda_config astra_config lora_ga_config"},
    // The other ways to start change the base, so the adapter does not fit the published one.
    {"init_lora_weights", "true gaussian orthogonal mica nora eva"},
});

// Reads settings by their types, and refuses a value of another type.
class Fields {
 public:
  Fields(json::Node top, std::string_view prefix, const std::string& origin)
      : top_(top), prefix_(prefix), origin_(origin) {}

  json::Node operator[](std::string_view key) const { return top_[prefix_ + std::string(key)]; }

  bool flag(std::string_view key) const {
    if ((*this)[key].has_value() && !(*this)[key].boolean()) reject(key, "true or false");
    return (*this)[key].boolean().value_or(false);
  }

  double number(json::Node value, std::string_view key) const {
    if (!(std::abs(value.number().value_or(NAN)) < 1e38)) reject(key, "a finite number");
    return *value.number();
  }

  std::vector<std::string_view> names(std::string_view key) const {
    const json::Node list = (*this)[key];
    if (list.number() || !list.string().empty() || !list.members().empty())
      reject(key, "a list of names");
    std::vector<std::string_view> all;
    for (const json::Node item : list.items()) {
      if (all.emplace_back(item.string()).empty()) reject(key, "a list of names");
    }
    return all;
  }

  // A key matches the whole name, or all that follows one of its dots.
  std::vector<std::pair<Pattern, double>> patterns(std::string_view key) const {
    const json::Node object = (*this)[key];
    if (object.has_value() && !object.is_object()) reject(key, "an object");
    std::vector<std::pair<Pattern, double>> all;
    for (const auto& [text, value] : object.members()) {
      all.emplace_back(Pattern(fmt::format(R"((.*\.)?({})$)", text),
                               fmt::format("{}: the key {} of {}", origin_, quote(text), key)),
                       number(object[text], fmt::format("{}.{}", key, text)));
    }
    return all;
  }

  void refuse_unknown(std::span<const KnownSettings> table) const {
    std::vector<Ledger<json::Node>::Line> lines;
    for (const auto& [key, value] : top_.members()) {
      if (key.starts_with(prefix_)) lines.push_back({key.substr(prefix_.size()), value});
    }
    const std::string unknown = find_unknown_setting(Ledger<json::Node>(std::move(lines)), table);
    if (unknown.empty()) return;
    fail(ENOTSUP, "{}: cannot merge an adapter that has {}{}", origin_, unknown,
         unknown.find("'init_lora_weights'") == unknown.npos
             ? ""
             : "; it was trained on a changed base, so save it as an ordinary adapter, with "
               "PEFT's path_initial_model_for_weight_conversion");
  }

  [[noreturn]] void reject(std::string_view key, std::string_view expected) const {
    fail(EINVAL, "{}: the setting {} should be {}", origin_, quote(prefix_ + std::string(key)),
         expected);
  }

 private:
  json::Node top_;
  std::string prefix_;
  const std::string& origin_;
};

void read_peft(Settings& settings, const Fields& fields) {
  fields.refuse_unknown(peft_settings);
  settings.kind = Settings::Kind::peft;
  settings.alpha = {fields.number(fields["lora_alpha"], "lora_alpha"),
                    fields.patterns("alpha_pattern")};
  settings.is_rank_stabilised = fields.flag("use_rslora");
  settings.is_dora = fields.flag("use_dora");
  settings.is_fan_in_fan_out = fields.flag("fan_in_fan_out");
  settings.has_up_bias = fields.flag("lora_bias");
  settings.keeps_tie = fields.flag("ensure_weight_tying");
  settings.saved_modules = fields.names("modules_to_save");
  settings.parameters = fields.names("target_parameters");
  if (!settings.parameters.empty())
    settings.rank = {fields["r"].number(), fields.patterns("rank_pattern")};
  settings.token_indices = fields["trainable_token_indices"];
  settings.task = fields["task_type"].string();
  settings.model_class = fields["auto_mapping"]["base_model_class"].string();
}

// Its other settings are the trainer's command line.
void read_mlx(Settings& settings, const Fields& fields) {
  const json::Node type = fields["fine_tune_type"];
  if (type.has_value() && !is_one_of(type.string(), {"lora", "dora"}))
    fields.reject("fine_tune_type", fmt::format("'lora' or 'dora', not {}", quote(type.string())));
  settings.kind = Settings::Kind::mlx;
  settings.alpha.usual = fields.number(fields["lora_parameters"]["scale"], "lora_parameters.scale");
  settings.is_dora = type.string() == "dora";
  settings.keeps_tie = true;
}

}  // namespace

bool ends_at_a_dot(std::string_view name, std::string_view ending) {
  return name.ends_with(ending) &&
         (name.size() == ending.size() || name[name.size() - ending.size() - 1] == '.');
}

Settings::Settings(json::Document text, std::string_view prefix, const std::string& origin)
    : document(std::move(text)) {
  const Fields fields(document->top(), prefix, origin);
  const json::Node type = fields["peft_type"];
  if (!type.exists() && (fields["lora_parameters"].exists() || fields["fine_tune_type"].exists())) {
    read_mlx(*this, fields);
  } else if (!type.has_value() || type.string() == "LORA") {
    read_peft(*this, fields);
  } else {
    fail(ENOTSUP, "{}: cannot merge an adapter whose peft_type is {}; only LORA is known here",
         origin, quote(type.string()));
  }
}

std::optional<double> Settings::ByModule::of(std::string_view module) const {
  Pattern::Allowance allowance;
  for (const auto& [pattern, value] : patterns) {
    if (pattern.matches(module, allowance)) return value;
  }
  return usual;
}

double Settings::scale_of(std::string_view module, uint64_t pair_rank) const {
  const double value = alpha.of(module).value_or(1);
  if (kind != Kind::peft) return value;
  const auto divisor = static_cast<double>(pair_rank);
  return value / (is_rank_stabilised ? std::sqrt(divisor) : divisor);
}

// PEFT matches these by their letters, so "classifier" names DistilBERT's pre_classifier too.
std::string_view Settings::saved_part_of(std::string_view tensor) const {
  size_t first = tensor.npos;
  for (const std::string_view module : saved_modules)
    first = std::min(first, tensor.find(std::string(module) + '.'));
  return first == tensor.npos ? "" : tensor.substr(tensor.rfind('.', first) + 1);
}

json::Node Settings::token_indices_of(std::string_view module) const {
  if (!token_indices.is_object()) return token_indices.has_value() ? token_indices : json::Node();
  for (const auto& [ending, indices] : token_indices.members()) {
    if (module.ends_with(ending)) return indices;
  }
  return json::Node();
}

std::vector<std::string_view> Settings::parameters_of(std::string_view module) const {
  std::vector<std::string_view> found;
  for (const std::string_view parameter : parameters) {
    const std::string_view last = after_last('.', parameter);
    if (ends_at_a_dot(fmt::format("{}.{}", module, last), parameter) &&
        std::ranges::count(found, last) == 0) {
      found.push_back(last);
    }
  }
  return found;
}

}  // namespace stfs::adapters
