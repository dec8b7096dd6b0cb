#include "catalog/known_settings.h"

#include <fmt/core.h>

#include "base/text.h"

namespace stfs {
namespace {

bool is_switched_off(json::Node value) {
  if (const std::optional<bool> flag = value.boolean()) return !*flag;
  return !value.number() && value.string().empty() && value.items().empty() &&
         value.members().empty();
}

// Empty for a list or an object.
std::string text_of_setting(json::Node value) {
  if (const std::optional<bool> flag = value.boolean()) return *flag ? "true" : "false";
  if (const std::optional<double> number = value.number()) return fmt::format("{}", *number);
  return std::string(value.string());
}

// For messages: as above, but with the first items of a list.
std::string shown_setting(json::Node value, int depth = 0) {
  std::string text;
  for (const json::Node item : value.items()) {
    if (text.size() < 100 && depth < 2)
      text += (text.empty() ? "" : ",") + shown_setting(item, depth + 1);
  }
  return value.items().empty() ? text_of_setting(value) : '[' + text + ']';
}

bool has_word(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

std::string path_below(std::string_view path, std::string_view key) {
  return fmt::format("{}{}{}", path, path.empty() ? "" : ".", key);
}

// The key as the table has it, if a row allows this setting.
std::optional<std::string_view> known_key(std::string_view key, json::Node value,
                                          std::string_view inside,
                                          std::span<const KnownSettings> table) {
  std::optional<std::string_view> wildcard;
  for (const KnownSettings& row : table) {
    if (row.inside != inside) continue;
    if (row.keys == "*") {
      if (value.is_object()) wildcard = row.keys;
    } else if (has_word(row.keys, key) &&
               (row.values.empty() || has_word(row.values, lower_case(text_of_setting(value))))) {
      return key;
    }
  }
  return wildcard;
}

// `path` has the keys that lead to the settings, and `inside` has them as the table does.
std::string find_unknown_below(const Ledger<json::Node>& settings, const std::string& path,
                               const std::string& inside, std::span<const KnownSettings> table) {
  for (const auto& line : settings.unclaimed()) {
    if (is_switched_off(line.item)) continue;
    const std::optional<std::string_view> key = known_key(line.name, line.item, inside, table);
    if (!key) {
      const std::string value = shown_setting(line.item);
      return fmt::format("the setting {}{}", quote(path_below(path, line.name)),
                         value.empty() ? "" : " with the value " + quote(value));
    }
    const std::string below = path_below(inside, *key);
    if (std::ranges::count(table, below, &KnownSettings::inside) == 0) continue;
    std::string unknown =
        find_unknown_below(ledger_of(line.item), path_below(path, line.name), below, table);
    if (!unknown.empty()) return unknown;
  }
  return "";
}

}  // namespace

Ledger<json::Node> ledger_of(json::Node object) {
  std::vector<Ledger<json::Node>::Line> lines;
  for (const auto& [key, value] : object.members()) lines.push_back({key, value});
  return Ledger<json::Node>(std::move(lines));
}

std::string find_unknown_setting(const Ledger<json::Node>& settings,
                                 std::span<const KnownSettings> table) {
  return find_unknown_below(settings, "", "", table);
}

}  // namespace stfs
