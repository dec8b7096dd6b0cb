#include "tree/generated/export_config.h"

#include <algorithm>

#include "base/text.h"
#include "format/json/encoding.h"
#include "format/json/string_edits.h"
#include "format/json/writer.h"
#include "format/pytorch/torch_dtype.h"

namespace stfs {
namespace {

using Keys = std::span<const std::string>;
using OldValue = std::optional<std::string_view>;

// A quantisation's own dtypes describe its codes and its arithmetic, which dtype= does not change.
bool is_dtype_of_weights(Keys keys, OldValue value) {
  if (!is_one_of(keys.back(), {"dtype", "torch_dtype"})) return false;
  if (std::ranges::count(keys, "quantization_config") > 0) return false;
  const std::string_view name = value ? value->substr(value->rfind('.') + 1) : "auto";
  return is_one_of(name, {"auto", "float16", "bfloat16", "float32", "float64", "half", "float",
                          "double", "fp16", "bf16", "fp32"});
}

std::optional<std::string> replacement(OldValue old, OldValue wanted) {
  return old == wanted ? std::nullopt : std::optional(json::CompactWriter().value(wanted).take());
}

}  // namespace

std::optional<std::string> updated_config(std::string bytes, const ConfigFacts& facts) {
  const std::string text = json::to_utf8(std::move(bytes));
  std::string updated =
      json::replace_strings(text, [&](Keys keys, OldValue old) -> std::optional<std::string> {
        if (facts.dtype && is_dtype_of_weights(keys, old)) {
          return replacement(old, torch_dtype_for(*facts.dtype)->name);
        }
        if (!facts.weights || !old || keys.size() != 1 || keys[0] != "transformers_weights")
          return std::nullopt;
        // transformers refuses any other format under this key, and finds its usual name without
        // it.
        const bool may_be_named = facts.weights->find(".safetensors") != std::string::npos;
        return replacement(old, may_be_named ? OldValue(*facts.weights) : std::nullopt);
      });
  return updated == text ? std::nullopt : std::optional(std::move(updated));
}

}  // namespace stfs
