// Aligned columns. At a terminal, text is shortened until they fit; numbers never are.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "cli/terminal/output.h"

namespace stfs {

enum class ColumnKind { label, text, number };

struct Column {
  std::string_view title;
  ColumnKind kind;
};

struct Row {
  std::vector<std::string> cells;  // Users' text, as it is.
  Style style = Style::plain;      // Of the first cell.
};

// Each row is made twice and none is kept. A column with nothing in it is left out.
void print_table(Output& out, std::span<const Column> columns, size_t row_count,
                 FunctionRef<Row(size_t)> make_row);

}  // namespace stfs
