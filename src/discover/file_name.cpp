#include "discover/file_name.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "format/formats.h"

namespace stfs {
namespace {

// Finds the numbering in `name`, and removes it along with the separator before it.
std::optional<Numbering> take_numbering(std::string& name) {
  constexpr std::string_view digits = "0123456789";
  for (const std::string_view of : {"-of-", "_of_"}) {
    const size_t middle = lower_case(name).rfind(of);
    if (middle == name.npos || middle == 0) continue;
    const size_t begin = name.find_last_not_of(digits, middle - 1) + 1;
    const size_t end = std::min(name.find_first_not_of(digits, middle + of.size()), name.size());
    const std::string_view text = name;
    const auto number = parse_integer<uint64_t>(text.substr(begin, middle - begin));
    const auto total =
        parse_integer<uint64_t>(text.substr(middle + of.size(), end - middle - of.size()));
    if (!number || !total) continue;

    Numbering numbering{*number, *total, name.substr(0, begin), name.substr(middle),
                        middle - begin};
    const size_t cut =
        begin > 0 && is_one_of(text.substr(begin - 1, 1), {"-", "_", "."}) ? begin - 1 : begin;
    name.erase(cut, end - cut);
    return numbering;
  }
  return std::nullopt;
}

}  // namespace

std::string Numbering::name_of(uint64_t shard) const {
  return fmt::format("{}{:0{}}{}", before, shard, digits, after);
}

std::optional<Numbering> numbering_of(std::string name) {
  return take_numbering(name);
}

bool is_trainer_state(std::string_view stem) {
  return is_one_of(stem, {"training_args", "optimizer", "scheduler", "scaler"}) ||
         stem.starts_with("rng_state");
}

std::optional<FileName> classify(std::string_view name, std::string_view extra_variant) {
  if (name.starts_with('.')) return std::nullopt;
  FileName file{.name = std::string(name)};
  std::string unnumbered(name);
  file.numbering = take_numbering(unnumbered);

  std::vector<std::string_view> parts = split(unnumbered, '.');
  const auto take_part = [&](auto matches) -> std::optional<std::string_view> {
    for (size_t i = parts.size(); i-- > 1;) {
      const std::string_view part = parts[i];
      if (!matches(part)) continue;
      parts.erase(parts.begin() + static_cast<ptrdiff_t>(i));
      return part;
    }
    return std::nullopt;
  };

  if (parts.size() > 2 && lower_case(parts.back()) == "json") {
    parts.pop_back();
    file.is_index = take_part([](auto part) { return lower_case(part) == "index"; }).has_value();
    if (!file.is_index) return std::nullopt;
  } else if (format_with_extension(parts.back()) == nullptr) {
    return std::nullopt;
  }
  const auto extension =
      take_part([](auto part) { return format_with_extension(part) != nullptr; });
  if (!extension) return std::nullopt;
  file.format = format_with_extension(*extension);
  file.variant = take_part([&](std::string_view part) {
                   return is_one_of(part, {"fp16", "bf16", "fp32", "ema", "non_ema"}) ||
                          (!part.empty() && part == extra_variant);
                 }).value_or("");

  // Some writers number the whole name: model.safetensors-00001-of-00002.safetensors.
  if (file.numbering && parts.size() > 1 && format_with_extension(parts.back()) != nullptr)
    parts.pop_back();
  file.stem = parts[0];
  for (size_t i = 1; i < parts.size(); ++i) file.stem += fmt::format(".{}", parts[i]);
  return is_trainer_state(file.stem) ? std::nullopt : std::optional(std::move(file));
}

std::string family_of(std::string_view stem) {
  for (const std::string_view ending : {"pytorch_model", "tf_model", "flax_model", "rust_model"}) {
    if (stem.ends_with(ending))
      return std::string(stem.substr(0, stem.size() - ending.size())) + "model";
  }
  return std::string(stem);
}

bool is_consolidated(std::string_view stem) {
  return split(stem, '.')[0] == "consolidated";
}

bool has_name_of_a_model(const FileName& file) {
  const std::string_view first_word = split(file.stem, '.')[0];
  return file.numbering || file.is_index || is_consolidated(file.stem) || first_word == "model" ||
         first_word.ends_with("_model") || first_word.starts_with("openvino_model") ||
         (file.format != nullptr && file.format->is_whole_model);
}

bool is_index_name(const std::string& name) {
  const std::string lower = lower_case(name);
  return lower.ends_with(".json") && lower.find(".index.") != lower.npos;
}

bool is_side_file_name(const std::string& name) {
  const std::string lower = lower_case(name);
  if (lower.starts_with('.') || is_index_name(name) || classify(name, "")) return false;
  const std::string extension = std::filesystem::path(lower).extension();
  return lower.starts_with("tokenizer.model") ||
         is_one_of(extension, {".json", ".yaml", ".yml", ".txt", ".jinja", ".model", ".tiktoken",
                               ".spm", ".vocab", ".bpe", ".codes", ".tokenizer"});
}

}  // namespace stfs
