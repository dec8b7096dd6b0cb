#include "cli/terminal/table.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/unicode.h"
#include "cli/terminal/abbreviator.h"

namespace stfs {
namespace {

constexpr size_t gap = 2;
constexpr size_t narrowest_text = 9;

// One long name must not pad every other line of a file to its own length.
constexpr size_t widest_aligned = 120;

class Table {
 public:
  Table(Output& out, std::span<const Column> columns)
      : out_(out), columns_(columns), widths_(columns.size()), names_(columns.size()) {}

  void make_room_for(const Row& row) {
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (row.cells[i].empty() && i > 0) continue;
      const std::string cell = printable(row.cells[i]);
      if (widths_[i] == 0) widths_[i] = display_width(printable(columns_[i].title));
      widths_[i] = std::max(widths_[i], std::min(display_width(cell), widest_aligned));
      if (out_.terminal() && columns_[i].kind == ColumnKind::name) names_[i].add(cell);
    }
  }

  // Names get twice the room of other text.
  void narrow_to(size_t room) {
    size_t total = 0;
    for (size_t i = 0; i < columns_.size(); ++i)
      total += widths_[i] > 0 && columns_[i].kind != ColumnKind::note ? widths_[i] + gap : 0;
    const auto slack = [&](const size_t& width) -> size_t {
      const ColumnKind kind = columns_[&width - widths_.data()].kind;
      if (width <= narrowest_text) return 0;
      return kind == ColumnKind::name ? width : kind == ColumnKind::text ? 2 * width - 2 : 0;
    };
    for (; total > room + gap; --total) {
      size_t& widest = *std::ranges::max_element(widths_, {}, slack);
      if (slack(widest) == 0) break;
      --widest;
    }
    are_notes_below_ = columns_.back().kind == ColumnKind::note && total + widths_.back() > room;
  }

  void print_titles() {
    Row titles{.styles = std::vector(columns_.size(), Style::bold)};
    for (const Column& column : columns_) titles.cells.emplace_back(column.title);
    if (are_notes_below_) titles.cells.pop_back();
    print(titles, /*is_titles=*/true);
  }

  void print(const Row& row, bool is_titles = false) {
    const Terminal& terminal = out_.terminal();
    std::string line;
    size_t owed = 0;  // Spaces are written only when something follows them.
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (widths_[i] == 0) continue;
      const ColumnKind kind = columns_[i].kind;
      std::string cell = printable(row.cells[i]);
      if (terminal && kind == ColumnKind::text) cell = shorten(cell, widths_[i]);
      if (terminal && kind == ColumnKind::name && display_width(cell) > widths_[i])
        cell = is_titles ? shorten(cell, widths_[i]) : names_[i].shorten(cell, widths_[i]);
      if (kind == ColumnKind::note && are_notes_below_) {
        line += as_lines_below(cell);
        break;
      }
      const size_t padding = widths_[i] - std::min(widths_[i], display_width(cell));
      const size_t before = kind == ColumnKind::number ? padding : 0;
      owed += before;
      if (!cell.empty()) line.append(std::exchange(owed, 0), ' ');
      line += terminal.paint(i < row.styles.size() ? row.styles[i] : Style::plain, cell);
      owed += padding - before + gap;
    }
    out_.write(line + '\n');
  }

 private:
  std::string as_lines_below(std::string_view note) const {
    const size_t indent = widths_[0] + 2 * gap;
    const size_t room = std::max(*out_.terminal().columns, 2 * indent) - indent;
    std::string lines;
    while (!note.empty()) {
      const size_t end = note.size() <= room ? note.size() : std::min(note.rfind(' ', room), room);
      lines.append("\n").append(indent, ' ').append(note.substr(0, end));
      note = trim(note.substr(end));
    }
    return lines;
  }

  Output& out_;
  std::span<const Column> columns_;
  std::vector<size_t> widths_;  // 0 for a column that is left out.
  std::vector<Abbreviator> names_;
  bool are_notes_below_ = false;
};

}  // namespace

void print_table(Output& out, std::span<const Column> columns, size_t row_count,
                 FunctionRef<Row(size_t)> make_row) {
  if (row_count == 0) return;
  Table table(out, columns);
  for (size_t number = 0; number < row_count; ++number) table.make_room_for(make_row(number));
  if (out.terminal()) table.narrow_to(*out.terminal().columns);
  table.print_titles();
  for (size_t number = 0; number < row_count; ++number) table.print(make_row(number));
}

}  // namespace stfs
