#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/comparison.h"
#include "cli/commands/json_writer.h"
#include "cli/terminal/table.h"
#include "tree/tree.h"
#include "view/numbers.h"

namespace stfs {
namespace {

struct Label {
  Change change;
  const char* word;
  Style style;
};

constexpr std::array<Label, 6> labels{{{Change::added, "added", Style::green},
                                       {Change::removed, "removed", Style::red},
                                       {Change::reshaped, "reshaped", Style::yellow},
                                       {Change::retyped, "retyped", Style::yellow},
                                       {Change::changed, "changed", Style::yellow},
                                       {Change::identical, "identical", Style::plain}}};

const Label& label_of(const Pair& pair) {
  return *std::ranges::find(labels, pair.change, &Label::change);
}

std::string shape_of(const Model& model, uint32_t tensor) {
  return json_array(model.catalog.stored(tensor).shape());
}

std::string type_of(const Model& model, uint32_t tensor) {
  return fmt::format("{} {}", code_of(model.catalog.dtype(tensor)), shape_of(model, tensor));
}

std::string json_side(const Model& model, std::optional<uint32_t> tensor) {
  if (!tensor) return "null";
  return fmt::format(R"({{"dtype":"{}","shape":{}}})", code_of(model.catalog.dtype(*tensor)),
                     shape_of(model, *tensor));
}

class DiffReport {
 public:
  DiffReport(const Model& a, const Model& b, int progress_fd)
      : a_(a), b_(b), found_(compare(a, b, progress_fd)) {
    identical_ = std::erase_if(found_.pairs,
                               [](const Pair& pair) { return pair.change == Change::identical; });
  }

  bool is_same() const { return found_.pairs.empty(); }

  void print_text(Output& out) const {
    constexpr std::array<Column, 5> columns{{{"change", ColumnKind::label},
                                             {"tensor", ColumnKind::text},
                                             {"how", ColumnKind::text},
                                             {"max diff", ColumnKind::number},
                                             {"cosine", ColumnKind::number}}};
    print_table(out, columns, found_.pairs.size(),
                [&](size_t i) { return row_of(found_.pairs[i]); });
    if (is_same()) return out.write_remark(Style::green, "same", a_.catalog.summary());
    std::string counts;
    for (const Label& label : labels) {
      if (count(label.change) == 0) continue;
      counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ", count(label.change), label.word);
    }
    out.write_remark(Style::red, "different", counts);
  }

  void print_json(Output& out) const {
    JsonWriter json(out);
    json.field("same", is_same() ? "true" : "false");
    json.field("identical", std::to_string(identical_));
    for (const Label& label : labels) {
      if (label.change == Change::identical) continue;
      json.begin_array(label.word);
      for (const Pair& pair : found_.pairs) {
        if (pair.change == label.change) json.item(json_of(pair));
      }
      json.end_array();
    }
    json.end();
  }

 private:
  size_t count(Change change) const {
    if (change == Change::identical) return identical_;
    return std::ranges::count(found_.pairs, change, &Pair::change);
  }

  const Distance* distance_of(const Pair& pair) const {
    return pair.distance ? &found_.distances[*pair.distance] : nullptr;
  }

  std::string describe(const Pair& pair) const {
    if (!pair.a) return type_of(b_, *pair.b);
    if (!pair.b) return type_of(a_, *pair.a);
    const std::string_view from = code_of(a_.catalog.dtype(*pair.a));
    const std::string_view to = code_of(b_.catalog.dtype(*pair.b));
    if (pair.change == Change::reshaped) {
      const auto side = from == to ? shape_of : type_of;
      return fmt::format("{} -> {}", side(a_, *pair.a), side(b_, *pair.b));
    }
    const Distance* distance = distance_of(pair);
    std::string text = "bits only";
    if (pair.change == Change::retyped) {
      text = fmt::format("{} -> {}", from, to);
    } else if (distance == nullptr) {
      text = "bytes";
    } else if (distance->differing > 0) {
      text = human_count(distance->differing) + (distance->differing == 1 ? " value" : " values");
    }
    if (distance == nullptr || distance->nonfinite == 0) return text;
    return fmt::format("{}, {} not finite", text, human_count(distance->nonfinite));
  }

  Row row_of(const Pair& pair) const {
    const Model& model = pair.a ? a_ : b_;
    Row row{{label_of(pair).word, model.hierarchy.path_of_tensor(pair.a ? *pair.a : *pair.b),
             describe(pair)},
            label_of(pair).style};
    if (const Distance* distance = distance_of(pair)) {
      row.cells.push_back(fmt::format("{:.3g}", distance->largest));
      row.cells.push_back(std::isnan(distance->cosine) ? "-"
                                                       : fmt::format("{:.6f}", distance->cosine));
    }
    return row;
  }

  std::string json_values(const Pair& pair) const {
    const Distance* distance = distance_of(pair);
    if (distance == nullptr) return "null";
    const std::string position =
        distance->largest == 0
            ? "null"
            : json_array(position_of_number(distance->largest_index, a_.catalog.tensor(*pair.a)));
    return fmt::format(
        R"({{"differing":{},"nonfinite":{},"max_difference":{},"max_at":{},"cosine":{}}})",
        distance->differing, distance->nonfinite, json_number(distance->largest), position,
        json_number(distance->cosine));
  }

  std::string json_of(const Pair& pair) const {
    const Model& model = pair.a ? a_ : b_;
    return fmt::format(R"({{{},"a":{},"b":{},"values":{}}})",
                       json_names(model.catalog, model.hierarchy, pair.a ? *pair.a : *pair.b),
                       json_side(a_, pair.a), json_side(b_, pair.b), json_values(pair));
  }

  const Model& a_;
  const Model& b_;
  Comparison found_;
  size_t identical_;
};

}  // namespace

int run_diff(const Streams& streams, const Operand& a, const Operand& b, bool as_json) {
  const Tree tree_a(a.source, a.options());
  streams.warn_about(tree_a.catalog().checkpoint());
  const Tree tree_b(b.source, b.options());
  streams.warn_about(tree_b.catalog().checkpoint());

  const DiffReport report(tree_a.model(), tree_b.model(), streams.messages);
  if (as_json) {
    report.print_json(streams.out);
  } else {
    report.print_text(streams.out);
  }
  return report.is_same() ? status_fine : status_found;
}

}  // namespace stfs
