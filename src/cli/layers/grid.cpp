#include "cli/layers/grid.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "base/unicode.h"
#include "cli/terminal/name_parts.h"
#include "cli/terminal/table.h"

namespace stfs {
namespace {

constexpr size_t most_kinds = 48;
constexpr size_t room_for_kinds = 32;

}  // namespace

bool LayerGrid::NaturalLess::operator()(const std::string& a, const std::string& b) const {
  return natural_less(a, b);
}

void LayerGrid::keep_worst(Layers& cells, const std::string& key, Cell cell) {
  const auto [place, is_new] = cells.emplace(key, cell);
  if (!is_new && cell.badness > place->second.badness) place->second = std::move(cell);
}

void LayerGrid::add(std::string_view path, Cell cell) {
  const std::vector<NamePart> parts = parts_of(path);
  const auto layer = std::ranges::find_if(parts, &NamePart::is_number);
  if (layer == parts.end()) return keep_worst(others_, std::string(path), std::move(cell));
  const size_t start = layer->text.data() - path.data();
  const std::string stack =
      std::string(path.substr(0, start)) + 'N' + std::string(layer->separator);
  const std::string kind(path.substr(start + layer->text.size() + layer->separator.size()));
  keep_worst(stacks_[stack][kind], std::string(layer->text), std::move(cell));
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

// A terminal gets as many tables as the layers need.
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
  for (auto next = widths.begin(); next != widths.end();) {
    std::vector<Column> columns{{title, ColumnKind::name}};
    size_t used = std::min(longest_kind, room_for_kinds);
    do {
      used += 2 + next->second;
      columns.push_back({next++->first, ColumnKind::number});
    } while (next != widths.end() &&
             used + 2 + next->second <= out.terminal().columns.value_or(SIZE_MAX));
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
}

void LayerGrid::print(Output& out, std::string_view title) const {
  for (const auto& [stack, kinds] : stacks_)
    print_stack(out, stack, kinds.size() > most_kinds ? with_experts_joined(kinds) : kinds);
  std::vector<const Layers::value_type*> rows;
  for (const auto& row : others_) rows.push_back(&row);
  const std::array<Column, 2> columns{{{"tensor", ColumnKind::name}, {title, ColumnKind::number}}};
  print_table(out, columns, rows.size(), [&](size_t i) {
    const auto& [path, cell] = *rows[i];
    return Row{{path, cell.text}, {Style::plain, cell.style}};
  });
}

}  // namespace stfs
