#include "cli/terminal/table.h"

#include <algorithm>
#include <utility>

#include "base/unicode.h"

namespace stfs {
namespace {

constexpr size_t gap = 2;
constexpr size_t narrowest_text = 9;

// One long name must not pad every other line of a file to its own length.
constexpr size_t widest_aligned = 120;

using Widths = std::vector<size_t>;  // 0 for a column that is left out.

Widths natural_widths(std::span<const Column> columns, size_t row_count,
                      FunctionRef<Row(size_t)> make_row) {
  Widths widths(columns.size());
  for (size_t number = 0; number < row_count; ++number) {
    const Row row = make_row(number);
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (row.cells[i].empty()) continue;
      const size_t width = std::min(display_width(printable(row.cells[i])), widest_aligned);
      widths[i] = std::max({widths[i], width, columns[i].title.size()});
    }
  }
  return widths;
}

void narrow_to_fit(Widths& widths, std::span<const Column> columns, size_t room) {
  size_t total = 0;
  for (const size_t width : widths) total += width > 0 ? width + gap : 0;
  for (; total > room + gap; --total) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].kind != ColumnKind::text || widths[i] <= narrowest_text) continue;
      if (widest == nullptr || widths[i] > *widest) widest = &widths[i];
    }
    if (widest == nullptr) return;
    --*widest;
  }
}

}  // namespace

void print_table(Output& out, std::span<const Column> columns, size_t row_count,
                 FunctionRef<Row(size_t)> make_row) {
  if (row_count == 0) return;
  const Terminal& terminal = out.terminal();
  Widths widths = natural_widths(columns, row_count, make_row);
  if (terminal) narrow_to_fit(widths, columns, *terminal.columns);

  const auto print_row = [&](const Row& row, Style style_of_rest) {
    std::string line;
    size_t owed = 0;  // Spaces are written only when something follows them.
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (widths[i] == 0) continue;
      std::string cell = printable(row.cells[i]);
      if (terminal && columns[i].kind == ColumnKind::text) cell = shorten(cell, widths[i]);
      const size_t padding = widths[i] - std::min(widths[i], display_width(cell));
      const size_t before = columns[i].kind == ColumnKind::number ? padding : 0;
      owed += before;
      if (!cell.empty()) line.append(std::exchange(owed, 0), ' ');
      line += terminal.paint(i == 0 ? row.style : style_of_rest, cell);
      owed += padding - before + gap;
    }
    out.write(line + '\n');
  };

  Row titles{.style = Style::bold};
  for (const Column& column : columns) titles.cells.emplace_back(column.title);
  print_row(titles, Style::bold);
  for (size_t number = 0; number < row_count; ++number) print_row(make_row(number), Style::plain);
}

}  // namespace stfs
