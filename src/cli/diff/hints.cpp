#include "cli/diff/comparison.h"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <unordered_set>

#include "base/text.h"
#include "catalog/like/pairing.h"
#include "format/formats.h"
#include "measure/numbers.h"
#include "view/joined_elements.h"

namespace stfs {
namespace {

std::string describe_lines(const LineSummary& lines, uint64_t length, std::string_view noun) {
  if (!lines.is_known || length == 1) return "";
  if (lines.count == length) {
    // Among few lines, some line is bound to have a large share.
    if (lines.heaviest_share < std::max(0.1, std::min(0.9, 10 / static_cast<double>(length))))
      return "";
    return fmt::format("{:.0f}% in {} {}", 100 * lines.heaviest_share, noun, lines.heaviest);
  }
  const std::string list = fmt::format("{}", fmt::join(lines.first_few(), ", "));
  if (lines.count == lines.first_few().size())
    return fmt::format("only {}{} {}", noun, lines.count > 1 ? "s" : "", list);
  return fmt::format("{} of {} ({}, ...)", lines.count, plural(length, noun), list);
}

using Names = std::vector<std::string_view>;

struct Prefixes {
  std::string_view a, b;
};

size_t common_end(std::string_view a, std::string_view b) {
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
}

// The prefixes that are left of a name of A, and of the name of B that ends most like it, once
// their common ending is removed.
Prefixes guess_from(std::string_view a, const Names& names_of_b) {
  const std::string_view b =
      std::ranges::max(names_of_b, {}, [&](std::string_view name) { return common_end(a, name); });
  size_t common = common_end(a, b);
  const auto starts_a_part = [&](std::string_view name) {
    return common == name.size() || name[name.size() - common - 1] == '.';
  };
  if (common < a.size() && common < b.size()) {
    while (common > 0 && !(starts_a_part(a) && starts_a_part(b))) --common;
  }
  return {a.substr(0, a.size() - common), b.substr(0, b.size() - common)};
}

std::string_view stripped(std::string_view name, std::string_view prefix) {
  return name.substr(name.starts_with(prefix) ? prefix.size() : 0);
}

size_t count_pairs(const Names& a, const Names& b, const Prefixes& prefixes) {
  std::unordered_set<std::string_view> names;
  for (const std::string_view name : a) names.insert(stripped(name, prefixes.a));
  return std::ranges::count_if(
      b, [&](std::string_view name) { return names.contains(stripped(name, prefixes.b)); });
}

Names names_of(const Catalog& catalog) {
  Names names;
  names.reserve(catalog.size());
  for (const Entry& entry : catalog.entries) names.push_back(entry.name());
  return names;
}

// A later strip= replaces an earlier strip=, so the new option must drop the earlier prefix too.
std::string option_for(const char* flag, const Model& model, std::string_view prefix) {
  if (prefix.empty()) return "";
  std::string option = "strip=";
  for (const char c : model.options.edit.strip + std::string(prefix))
    option.append(c == ',' ? "\\" : "").push_back(c);
  return fmt::format(" {} {}", flag, shell_word(option));
}

// Such as "-b like=base/", if that would pair all the names.
std::string like_hint(const Model& a, const Model& b, std::span<const Pair> pairs) {
  if (std::ranges::all_of(pairs, [](const Pair& pair) { return pair.a.has_value(); }) ||
      std::ranges::all_of(pairs, [](const Pair& pair) { return pair.b.has_value(); }))
    return "";
  if (like::would_pair(b.catalog, a.catalog)) return "-b " + shell_word("like=" + a.catalog.path);
  return like::would_pair(a.catalog, b.catalog) ? "-a " + shell_word("like=" + b.catalog.path) : "";
}

std::string prefix_hint(const Model& a, const Model& b, std::span<const Pair> pairs) {
  Names removed;
  Names added;
  for (const Pair& pair : pairs) {
    if (!pair.b) removed.push_back(a.catalog[*pair.a].name());
    if (!pair.a) added.push_back(b.catalog[*pair.b].name());
  }
  if (removed.empty() || added.empty()) return "";

  // Pairs are counted among all names, since a prefix that breaks up other pairs is no help.
  const Names all_of_a = names_of(a.catalog);
  const Names all_of_b = names_of(b.catalog);
  const size_t now = count_pairs(all_of_a, all_of_b, {});
  size_t most = now;
  Prefixes best;
  for (const size_t i : {removed.size() / 2, size_t{0}, removed.size() - 1}) {
    const Prefixes guess = guess_from(removed[i], added);
    if (guess.a == removed[i]) continue;
    if (const size_t count = count_pairs(all_of_a, all_of_b, guess); count > most)
      std::tie(most, best) = std::tie(count, guess);
  }
  if (2 * (most - now) <= std::min(removed.size(), added.size())) return "";
  return fmt::format("{} only by a prefix; add{}{}",
                     plural(most - now, "name") + (most - now == 1 ? " differs" : " differ"),
                     option_for("-a", a, best.a), option_for("-b", b, best.b));
}

std::string gguf_hint(const Catalog& a, const Catalog& b, std::span<const Pair> pairs) {
  const auto is_gguf = [](const Catalog& catalog) {
    return std::ranges::any_of(catalog.files, [](const WeightFile& file) {
      return file.format != nullptr && file.format->name == "gguf";
    });
  };
  const size_t removed = std::ranges::count(pairs, Change::removed, &Pair::change);
  const size_t added = std::ranges::count(pairs, Change::added, &Pair::change);
  if (is_gguf(a) == is_gguf(b) || 2 * removed <= a.size() || added == 0) return "";
  return fmt::format(
      "{} is GGUF and {} is not. llama.cpp's converter gives tensors other names, such as "
      "blk.0.attn_q.weight, and reorders the rows of some, so nothing pairs up; compare two GGUF "
      "files, or pair names with -{} rename=FROM:TO",
      is_gguf(a) ? 'A' : 'B', is_gguf(a) ? 'B' : 'A', is_gguf(a) ? 'a' : 'b');
}

}  // namespace

std::string where_of(const Distance& distance, const Entry& a, const Entry& b) {
  std::string text;
  const auto add = [&](const std::string& clause) {
    if (!clause.empty()) text += (text.empty() ? "" : "; ") + clause;
  };
  const auto position = [&](uint64_t index) {
    const Shape at = position_of_number(index, a.tensor());
    std::string place = bracketed(at);
    for (const auto& [side, entry] : {std::pair{'A', &a}, {'B', &b}}) {
      const std::filesystem::path file = file_of_position(entry->tensor(), at);
      if (!file.empty()) place += fmt::format(" ({}: {})", side, file.filename().string());
    }
    return place;
  };
  const std::span<const uint64_t> axes = a.shape();
  if (distance.nonfinite > 0) {
    add(fmt::format("{} not finite, {}at {}", distance.nonfinite,
                    distance.nonfinite > 1 ? "first " : "", position(distance.first_nonfinite)));
  }
  if (distance.differing == 0 || axes.empty() || distance.nonfinite * distance.differing == 1)
    return text;
  if (distance.differing == 1) return "only at " + position(distance.largest_index);
  if (std::isinf(distance.relative)) add("A is all zeros");
  if (!std::isnan(distance.factor)) {
    // The largest values then have the largest differences, which says nothing more.
    add(distance.factor == 0 ? "B is all zeros"
                             : fmt::format("B is about A times {:.{}g}", distance.factor,
                                           std::abs(distance.factor - 1) < 0.01 ? 7 : 3));
    return text;
  }
  const bool is_mostly_one = distance.largest_share > 0.5 && distance.differing > 16;
  if (is_mostly_one) {
    add(fmt::format("{:.0f}% at {}", 100 * distance.largest_share,
                    position(distance.largest_index)));
    return text;
  }
  add(describe_lines(distance.rows, axes[0], axes.size() == 1 ? "position" : "row"));
  if (axes.size() > 1) add(describe_lines(distance.columns, axes.back(), "column"));
  return text;
}

std::string pairing_hint(const Model& a, const Model& b, std::span<const Pair> pairs) {
  const std::string prefix = prefix_hint(a, b, pairs);
  if (const std::string like = like_hint(a, b, pairs); !like.empty())
    return like + " would pair the tensors" + (prefix.empty() ? "" : ". So would this: " + prefix);
  return prefix.empty() ? gguf_hint(a.catalog, b.catalog, pairs) : prefix;
}

}  // namespace stfs
