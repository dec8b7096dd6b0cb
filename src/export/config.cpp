#include "export/config.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "format/pytorch/torch_dtype.h"
#include "json/encoding.h"
#include "json/set_member.h"
#include "json/writer.h"

namespace stfs {
namespace {

using json::Keys;
using OldValue = std::optional<std::string_view>;

// A quantisation's own dtypes describe its codes and its arithmetic, which dtype= does not change.
bool is_dtype_of_weights(Keys keys, OldValue value) {
  if (!is_one_of(keys.back(), {"dtype", "torch_dtype"})) return false;
  if (std::ranges::count(keys, "quantization_config") > 0) return false;
  const std::string_view name = value ? after_last('.', *value) : "auto";
  return is_one_of(name, {"auto", "float16", "bfloat16", "float32", "float64", "half", "float",
                          "double", "fp16", "bf16", "fp32"});
}

bool describes_quantisation(Keys keys) {
  const bool is_models_own = keys.size() == 1 || (keys.size() == 2 && keys[0] == "text_config");
  return keys.back() == "quantization_config" ||
         (is_models_own && is_one_of(keys.back(), {"compression_config", "quantization"}));
}

std::optional<std::string> replacement(OldValue old, OldValue wanted) {
  return old == wanted ? std::nullopt : std::optional(json::CompactWriter().value(wanted).take());
}

}  // namespace

std::optional<std::string> updated_config(std::string bytes, const ConfigFacts& facts) {
  const std::string_view dtype = facts.dtype ? torch_dtype_for(*facts.dtype)->name : "";
  bool needs_dtype = facts.is_dequantised && !facts.is_params;
  const auto replace = [&](Keys keys, OldValue old) -> std::optional<std::string> {
    // diffusers warns of a key that the model's class does not take.
    if (keys.size() == 1 && is_one_of(keys[0], {"_class_name", "_diffusers_version"}))
      needs_dtype = false;
    const bool is_models_dtype = keys.size() == 1 && is_one_of(keys[0], {"dtype", "torch_dtype"});
    if (facts.dtype &&
        (is_dtype_of_weights(keys, old) || (facts.is_dequantised && is_models_dtype))) {
      needs_dtype = false;
      return replacement(old, dtype);
    }
    if (!old || keys.size() != 1 || keys[0] != "transformers_weights") return std::nullopt;
    const auto own = facts.own_names.find(*old);
    const OldValue name =
        own != facts.own_names.end() ? OldValue(own->second) : OldValue(facts.weights);
    if (!name) return std::nullopt;
    // transformers refuses any other format under this key, and finds its usual name without it.
    return replacement(old, name->find(".safetensors") != name->npos ? name : std::nullopt);
  };
  const auto removes = [&](Keys keys) {
    return facts.is_dequantised && describes_quantisation(keys);
  };

  const std::string text = json::to_utf8(bytes);
  std::optional<std::string> updated = json::edit_members(text, {removes, replace});
  if (updated && needs_dtype) {
    updated =
        json::with_first_member(std::move(*updated), fmt::format(R"("torch_dtype": "{}")", dtype));
  }
  for (const ConfigChange& change : facts.changes) {
    if (updated) updated = json::with_member(std::move(*updated), change.keys, change.value);
  }
  return updated == text ? std::move(bytes) : updated;
}

}  // namespace stfs
