#include "cli/layers/grid.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/checked.h"
#include "base/layer_names.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/terminal/abbreviator.h"
#include "cli/terminal/table.h"

namespace stfs {
namespace {

constexpr size_t most_kinds = 48;
constexpr size_t room_for_kinds = 32;
constexpr size_t least_room_for_kinds = 16;

// Four shades, in equal ratios from the smallest number of a grid to its largest.
class Shading {
 public:
  void add(const LayerGrid::Cell& cell) {
    if (has_shade(cell)) {
      low_ = std::min(low_, cell.badness);
      high_ = std::max(high_, cell.badness);
    } else if (mark_of(cell) != cell.text) {
      marks_[mark_of(cell)] = cell.text;
    }
  }

  std::string character_of(const LayerGrid::Cell& cell) const {
    if (!has_shade(cell)) return mark_of(cell);
    size_t shade = first_shade();
    while (shade + 1 < shades.size() && cell.badness > limit_of(shade)) ++shade;
    return shades.at(shade);
  }

  std::string legend() const {
    std::string text;
    for (size_t shade = first_shade(); high_ > 0 && shade < shades.size(); ++shade)
      text += fmt::format("{} up to {:.3g}  ", shades.at(shade), limit_of(shade));
    for (const auto& [mark, meaning] : marks_) text += fmt::format("{} {}  ", mark, meaning);
    return std::string(trim(text));
  }

 private:
  static constexpr std::array shades{"░", "▒", "▓", "█"};

  static bool has_shade(const LayerGrid::Cell& cell) {
    return cell.badness > 0 && std::isfinite(cell.badness);
  }
  static std::string mark_of(const LayerGrid::Cell& cell) {
    return {cell.mark != 0 ? cell.mark : cell.text[0]};
  }

  // Numbers that the legend could not tell apart get one shade.
  size_t first_shade() const { return high_ > 1.05 * low_ ? 0 : shades.size() - 1; }

  double limit_of(size_t shade) const {
    return std::exp(
        std::lerp(std::log(low_), std::log(high_), static_cast<double>(shade + 1) / shades.size()));
  }

  double low_ = INFINITY;
  double high_ = 0;
  std::map<std::string, std::string> marks_;
};

}  // namespace

bool LayerGrid::NaturalLess::operator()(const std::string& a, const std::string& b) const {
  return natural_less(a, b);
}

void LayerGrid::keep_worst(Layers& cells, const std::string& key, Cell cell) {
  const auto [place, is_new] = cells.emplace(key, cell);
  if (!is_new && cell.badness > place->second.badness) place->second = std::move(cell);
}

void LayerGrid::add(std::string_view path, Cell cell) {
  const std::optional<LayerName> name = layer_of_path(path);
  if (!name) return keep_worst(others_, std::string(path), std::move(cell));
  const std::string layer = std::to_string(name->number);
  const std::string stack =
      fmt::format("{}N{}", path.substr(0, path.size() - name->rest.size() - layer.size()),
                  name->rest.substr(0, 1));
  keep_worst(stacks_[stack][std::string(name->kind())], layer, std::move(cell));
}

void LayerGrid::colour_outliers() {
  for (auto& [stack, kinds] : stacks_) {
    for (auto& [kind, layers] : kinds) {
      std::vector<double> all;
      for (const auto& [layer, cell] : layers) all.push_back(cell.badness);
      std::ranges::sort(all);
      const double median = all[(all.size() - 1) / 2];
      for (auto& [layer, cell] : layers) {
        if (std::isinf(cell.badness) || cell.badness <= 0) continue;
        if (cell.badness > 3 * median) cell.style = Style::yellow;
        if (cell.badness > 10 * median) cell.style = Style::red;
      }
    }
  }
}

LayerGrid::Kinds LayerGrid::with_experts_joined(const Kinds& kinds) {
  Kinds joined;
  for (const auto& [kind, layers] : kinds) {
    Layers& all = joined[pattern_of(parts_of(kind), "*")];
    for (const auto& [layer, cell] : layers) keep_worst(all, layer, cell);
  }
  return joined;
}

// A layer's number is written downwards, above its column.
void LayerGrid::print_shaded(Output& out, const std::string& title, const Kinds& kinds,
                             const ByName<size_t>& layers) {
  const Terminal& terminal = out.terminal();
  Shading shading;
  Abbreviator names;
  size_t name_width = display_width(printable(title));
  for (const auto& [kind, cells] : kinds) {
    names.add(printable(kind));
    name_width = std::max(name_width, display_width(printable(kind)));
    for (const auto& [layer, cell] : cells) shading.add(cell);
  }
  const size_t room = std::max(terminal.columns.value_or(0), least_room_for_kinds + 12) - 2;
  const size_t blocks = divide_up(layers.size(), room - std::min(name_width, least_room_for_kinds));
  const size_t per_block = divide_up(layers.size(), blocks);
  name_width = std::min(name_width, room - per_block);
  const auto padded = [&](const std::string& name) {
    return name + std::string(name_width - std::min(name_width, display_width(name)) + 2, ' ');
  };
  for (auto next = layers.begin(); next != layers.end();) {
    std::vector<std::string> block;
    for (; next != layers.end() && block.size() < per_block; ++next) block.push_back(next->first);
    for (size_t place = block.back().size(); place > 0; --place) {
      std::string line = padded(place == 1 ? shorten(printable(title), name_width) : "");
      for (const std::string& layer : block)
        line += place <= layer.size() ? layer[layer.size() - place] : ' ';
      out.write(terminal.paint(Style::bold, printable(line)) + '\n');
    }
    for (const auto& [kind, cells] : kinds) {
      std::string line = padded(names.shorten(printable(kind), name_width));
      for (const std::string& layer : block) {
        const auto cell = cells.find(layer);
        line += cell == cells.end()
                    ? " "
                    : terminal.paint(cell->second.style, shading.character_of(cell->second));
      }
      out.write(line + '\n');
    }
  }
  const std::string legend = shading.legend();
  out.write(legend.empty() ? "\n" : legend + "\n\n");
}

void LayerGrid::print_stack(Output& out, const std::string& title, const Kinds& kinds) {
  ByName<size_t> widths;
  std::vector<const Kinds::value_type*> rows;
  size_t longest_kind = display_width(printable(title));
  for (const auto& row : kinds) {
    rows.push_back(&row);
    longest_kind = std::max(longest_kind, display_width(printable(row.first)));
    for (const auto& [layer, cell] : row.second)
      widths[layer] = std::max({widths[layer], layer.size(), cell.text.size()});
  }
  std::vector<Column> columns{{title, ColumnKind::name}};
  size_t used = std::min(longest_kind, room_for_kinds);
  for (const auto& [layer, width] : widths) {
    columns.push_back({layer, ColumnKind::number});
    used += 2 + width;
  }
  if (used > out.terminal().columns.value_or(SIZE_MAX))
    return print_shaded(out, title, kinds, widths);
  print_table(out, columns, rows.size(), [&](size_t i) {
    const auto& [kind, layers] = *rows[i];
    Row row{{kind}, {Style::plain}};
    for (const Column& column : std::span(columns).subspan(1)) {
      const auto cell = layers.find(std::string(column.title));
      row.cells.push_back(cell == layers.end() ? "" : cell->second.text);
      row.styles.push_back(cell == layers.end() ? Style::plain : cell->second.style);
    }
    return row;
  });
  out.write("\n");
}

// Where few layers share a kind of tensor, a grid would grow with the square of their number.
bool LayerGrid::is_nearly_empty(const Kinds& kinds) {
  std::set<std::string_view> numbers;
  size_t cells = 0;
  for (const auto& [kind, layers] : kinds) {
    for (const auto& [layer, cell] : layers) numbers.insert(layer);
    cells += layers.size();
  }
  return kinds.size() * numbers.size() > 10'000 + 16 * cells;
}

void LayerGrid::print(Output& out, std::string_view title) const {
  Layers listed = others_;
  for (const auto& [stack, all_kinds] : stacks_) {
    const Kinds kinds = all_kinds.size() > most_kinds ? with_experts_joined(all_kinds) : all_kinds;
    if (!is_nearly_empty(kinds)) {
      print_stack(out, stack, kinds);
      continue;
    }
    for (const auto& [kind, layers] : kinds) {
      for (const auto& [layer, cell] : layers)
        listed.emplace(std::string(stack).replace(stack.rfind('N'), 1, layer) + kind, cell);
    }
  }
  std::vector<const Layers::value_type*> rows;
  for (const auto& row : listed) rows.push_back(&row);
  const std::array<Column, 2> columns{{{"tensor", ColumnKind::name}, {title, ColumnKind::number}}};
  print_table(out, columns, rows.size(), [&](size_t i) {
    const auto& [path, cell] = *rows[i];
    return Row{{path, cell.text}, {Style::plain, cell.style}};
  });
}

}  // namespace stfs
