// Aligned columns. At a terminal, text is shortened until they fit; numbers never are.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "cli/terminal/output.h"

namespace stfs {

enum class ColumnKind {
  label,
  text,
  name,  // Tensors' paths, which keep what tells them apart.
  number,
  note,  // The last column. What does not fit a terminal goes on a line of its own.
};

struct Column {
  std::string_view title;
  ColumnKind kind;
};

struct Row {
  std::vector<std::string> cells;  // Users' text, as it is.
  std::vector<Style> styles;       // Of the first cells; the rest are plain.
};

// Each row is made twice and none is kept. A column with nothing in it is left out.
void print_table(Output& out, std::span<const Column> columns, size_t row_count,
                 FunctionRef<Row(size_t)> make_row);

}  // namespace stfs
