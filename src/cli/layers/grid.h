// A number for each tensor, laid out by kind and layer, for `diff --layers` and `check --layers`.
//
//   model.layers.N.          0     1     2
//   mlp.down_proj.weight  0.01     .   0.2
//   mlp.up_proj.weight       .   NaN  0.01
//
// Where those numbers do not fit a terminal, each cell is one shaded character.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/terminal/output.h"

namespace stfs {

class LayerGrid {
 public:
  struct Cell {
    std::string text;
    double badness;  // Where tensors share a cell, as a layer's experts do, the worst is shown.
    Style style = Style::plain;
    char mark = 0;  // For a cell that has no shade; by default the first letter of its text.
  };

  // A path's first number is its layer. A path may be added again.
  void add(std::string_view path, Cell cell);

  // Colours the cells that are far above the median of their kind.
  void colour_outliers();

  // `title` is for the cells of tensors that are in no layer.
  void print(Output& out, std::string_view title) const;

 private:
  struct NaturalLess {
    bool operator()(const std::string& a, const std::string& b) const;
  };
  template <class T>
  using ByName = std::map<std::string, T, NaturalLess>;
  using Layers = ByName<Cell>;
  using Kinds = ByName<Layers>;

  static void keep_worst(Layers& cells, const std::string& key, Cell cell);
  static Kinds with_experts_joined(const Kinds& kinds);
  static bool is_nearly_empty(const Kinds& kinds);
  static void print_shaded(Output& out, const std::string& title, const Kinds& kinds,
                           const ByName<size_t>& layers);
  static void print_stack(Output& out, const std::string& title, const Kinds& kinds);

  ByName<Kinds> stacks_;  // By what precedes the layer's number.
  Layers others_;
};

}  // namespace stfs
