#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "catalog/adapters/keys.h"
#include "catalog/edits.h"
#include "catalog/load.h"
#include "cli/commands/commands.h"
#include "cli/diff/comparison.h"
#include "cli/layers/grid.h"
#include "cli/terminal/table.h"
#include "io/remote/progress.h"
#include "json/writer.h"
#include "measure/numbers.h"
#include "tree/tree.h"
#include "view/joined_elements.h"

namespace stfs {
namespace {

struct Label {
  Change change;
  const char* word;
  Style style;
  char mark;  // In a shaded grid.
};

constexpr std::array<Label, 6> labels{{{Change::added, "added", Style::green, '+'},
                                       {Change::removed, "removed", Style::red, '-'},
                                       {Change::reshaped, "reshaped", Style::yellow, 's'},
                                       {Change::retyped, "retyped", Style::yellow, 't'},
                                       {Change::changed, "changed", Style::yellow, 'c'},
                                       {Change::identical, "identical", Style::plain, '.'}}};

const Label& label_of(const Pair& pair) {
  return *std::ranges::find(labels, pair.change, &Label::change);
}

std::string shape_of(const Model& model, uint32_t tensor) {
  return bracketed(model.catalog[tensor].shape());
}

std::string type_of(const Model& model, uint32_t tensor) {
  return fmt::format("{} {}", code_of(model.catalog[tensor].dtype()), shape_of(model, tensor));
}

std::optional<json::Raw> json_side(const Model& model, std::optional<uint32_t> tensor) {
  if (!tensor) return std::nullopt;
  return json::CompactWriter()
      .begin_object()
      .field("dtype", code_of(model.catalog[*tensor].dtype()))
      .field("shape", model.catalog[*tensor].shape())
      .end_object()
      .take_raw();
}

// Why finding no difference would prove nothing; empty if it would.
std::string doubt_about(const Catalog& a, const Catalog& b) {
  if (a.size() == 0 && b.size() == 0)
    return fmt::format("neither {} nor {} holds a tensor", a.path, b.path);
  for (const Catalog* side : {&a, &b}) {
    if (has_finding(side->findings, Severity::omission) ||
        has_finding(side->findings, Severity::damage)) {
      return fmt::format(
          "no tensor that can be shown differs, but {} holds others, which the warnings name",
          side->path);
    }
  }
  return "";
}

// Damage that no ratio can measure comes first, and pairs with no values to compare come last.
double badness_of(const Distance* distance) {
  if (distance == nullptr) return -1;
  return distance->nonfinite > 0 ? INFINITY : distance->relative;
}

Style style_of(const Distance& distance) {
  const double badness = badness_of(&distance);
  return std::isinf(badness) ? Style::alarm
         : badness >= 0.1    ? Style::red
         : badness >= 1e-3   ? Style::yellow
                             : Style::plain;
}

void write_lines(json::CompactWriter& json, const std::string& key, const LineSummary& lines) {
  json.field(key, lines.is_known ? std::optional(lines.count) : std::nullopt)
      .field("first_" + key, lines.first_few());
}

class DiffReport {
 public:
  DiffReport(const Model& a, const Model& b, int progress_fd)
      : a_(a), b_(b), found_(compare(a, b, progress_fd)) {
    for (const Pair& pair : found_.pairs) {
      if (pair.change == Change::identical) identical_.push_back(*pair.a);
    }
    std::erase_if(found_.pairs, [](const Pair& pair) { return pair.change == Change::identical; });
    if (found_.pairs.empty()) doubt_ = doubt_about(a.catalog, b.catalog);
    hint_ = pairing_hint(a, b, found_.pairs);
  }

  void put_worst_first() {
    std::ranges::stable_sort(found_.pairs, std::greater(), [&](const Pair& pair) {
      return badness_of(found_.distance_of(pair));
    });
  }

  bool is_same() const { return found_.pairs.empty() && doubt_.empty(); }
  const std::string& doubt() const { return doubt_; }

  void print_text(Output& out, bool by_layers) const {
    if (!doubt_.empty()) return;
    if (by_layers && !is_same()) {
      print_layers(out);
    } else {
      constexpr std::array<Column, 7> columns{{{"change", ColumnKind::label},
                                               {"tensor", ColumnKind::name},
                                               {"how", ColumnKind::text},
                                               {"max diff", ColumnKind::number},
                                               {"cosine", ColumnKind::number},
                                               {"relative", ColumnKind::number},
                                               {"where", ColumnKind::note}}};
      print_table(out, columns, found_.pairs.size(),
                  [&](size_t i) { return row_of(found_.pairs[i], out.terminal()); });
    }
    if (!hint_.empty()) out.write_remark(Style::yellow, "hint", hint_);
    if (is_same()) return out.write_remark(Style::green, "same", a_.totals.summary());
    std::string counts;
    for (const Label& label : labels) {
      if (count(label.change) == 0) continue;
      counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ", count(label.change), label.word);
      if (label.change == Change::retyped)
        counts += fmt::format(" ({} with equal values)", retyped_but_equal());
    }
    out.write_remark(Style::red, "different", counts);
  }

  void print_json(Output& out) const {
    json::IndentedWriter json;
    json.begin_object().field("same", is_same()).field("identical", identical_.size());
    if (!doubt_.empty()) json.field("undecided", doubt_);
    if (!hint_.empty()) json.field("hint", hint_);
    for (const Label& label : labels) {
      if (label.change == Change::identical) continue;
      json.key(label.word).begin_array();
      for (const Pair& pair : found_.pairs) {
        if (pair.change == label.change) out.write(json.value(json_of(pair)).take());
      }
      json.end_array();
    }
    json.key("identical_names").begin_array();
    for (const uint32_t i : identical_)
      out.write(json.value(a_.catalog.full_name(a_.catalog[i])).take());
    out.write(json.end_array().end_object().take() + '\n');
  }

 private:
  size_t count(Change change) const {
    if (change == Change::identical) return identical_.size();
    return std::ranges::count(found_.pairs, change, &Pair::change);
  }

  size_t retyped_but_equal() const {
    return std::ranges::count_if(found_.pairs, [&](const Pair& pair) {
      const Distance* distance = found_.distance_of(pair);
      return pair.change == Change::retyped && distance != nullptr && distance->differing == 0;
    });
  }

  std::string path_of(const Pair& pair) const {
    return pair.a ? a_.hierarchy.path_of_tensor(*pair.a) : b_.hierarchy.path_of_tensor(*pair.b);
  }

  void print_layers(Output& out) const {
    LayerGrid grid;
    for (const uint32_t i : a_.hierarchy.tensors_in_order())
      grid.add(a_.hierarchy.path_of_tensor(i), {".", -2});
    for (const Pair& pair : found_.pairs) {
      const Distance* distance = found_.distance_of(pair);
      if (distance == nullptr) {
        grid.add(path_of(pair),
                 {label_of(pair).word, INFINITY, label_of(pair).style, label_of(pair).mark});
      } else {
        grid.add(path_of(pair),
                 {distance->nonfinite > 0 ? "NaN" : fmt::format("{:.2g}", distance->relative),
                  badness_of(distance), style_of(*distance)});
      }
    }
    grid.print(out, "relative");
    out.write("Cells: the difference's norm over A's; . identical; NaN differs where not finite\n");
  }

  std::string describe(const Pair& pair, const Terminal& terminal) const {
    if (!pair.a) return type_of(b_, *pair.b);
    if (!pair.b) return type_of(a_, *pair.a);
    const std::string_view from = code_of(a_.catalog[*pair.a].dtype());
    const std::string_view to = code_of(b_.catalog[*pair.b].dtype());
    if (pair.change == Change::reshaped) {
      const auto side = from == to ? shape_of : type_of;
      return fmt::format("{} -> {}", side(a_, *pair.a), side(b_, *pair.b));
    }
    const Distance* distance = found_.distance_of(pair);
    std::string text = "bits only";
    if (pair.change == Change::retyped) {
      text = fmt::format("{} -> {}", from, to);
    } else if (distance == nullptr) {
      text = "bytes";
    } else if (distance->differing > 0) {
      text = human_count(distance->differing) + (distance->differing == 1 ? " value" : " values");
    }
    // A terminal is short of room, and the note column mentions the values that are not finite too.
    if (distance == nullptr || distance->nonfinite == 0 || terminal) return text;
    return fmt::format("{}, {} not finite", text, human_count(distance->nonfinite));
  }

  Row row_of(const Pair& pair, const Terminal& terminal) const {
    Row row{{label_of(pair).word, path_of(pair), describe(pair, terminal)}, {label_of(pair).style}};
    if (const Distance* distance = found_.distance_of(pair)) {
      row.cells.push_back(fmt::format("{:.3g}", distance->largest));
      row.cells.push_back(std::isnan(distance->cosine) ? "-"
                                                       : fmt::format("{:.6f}", distance->cosine));
      row.cells.push_back(fmt::format("{:.3g}", distance->relative));
      row.cells.push_back(where_of(*distance, a_.catalog[*pair.a], b_.catalog[*pair.b]));
      row.styles.resize(row.cells.size() - 1);
      row.styles.front() = row.styles.back() = style_of(*distance);
    }
    return row;
  }

  std::optional<json::Raw> json_values(const Pair& pair) const {
    const Distance* distance = found_.distance_of(pair);
    if (distance == nullptr) return std::nullopt;
    std::optional<Shape> position;
    if (distance->largest != 0) {
      position = position_of_number(distance->largest_index, a_.catalog[*pair.a].tensor());
    }
    json::CompactWriter json;
    json.begin_object()
        .field("differing", distance->differing)
        .field("nonfinite", distance->nonfinite)
        .field("max_difference", json::exact_number(distance->largest))
        .field("max_at", position)
        .field("cosine", json::exact_number(distance->cosine))
        .field("relative",
               json::exact_number(std::isinf(distance->relative) ? NAN : distance->relative));
    for (const auto& [key, entry] :
         {std::pair{"max_in_a", &a_.catalog[*pair.a]}, {"max_in_b", &b_.catalog[*pair.b]}}) {
      const std::string file = position ? file_of_position(entry->tensor(), *position) : "";
      if (!file.empty()) json.field(key, file);
    }
    write_lines(json, "rows", distance->rows);
    write_lines(json, "columns", distance->columns);
    return json.end_object().take_raw();
  }

  json::Raw json_of(const Pair& pair) const {
    const Model& model = pair.a ? a_ : b_;
    const uint32_t tensor = pair.a ? *pair.a : *pair.b;
    return json::CompactWriter()
        .begin_object()
        .field("path", path_of(pair))
        .field("name", model.catalog[tensor].name())
        .field("a", json_side(a_, pair.a))
        .field("b", json_side(b_, pair.b))
        .field("values", json_values(pair))
        .end_object()
        .take_raw();
  }

  const Model& a_;
  const Model& b_;
  Comparison found_;
  std::vector<uint32_t> identical_;  // Positions in A.
  std::string doubt_;
  std::string hint_;
};

// An adapter stands for A with that adapter merged, unless A has an adapter too.
Tree load_second(const Streams& streams, const Operand& a, const Catalog& first, const Operand& b) {
  const FetchProgress progress(streams.messages);
  TreeOptions options = b.verifying_options(streams, /*judges_values=*/true);
  Catalog catalog = load_catalog(b.source, options.read);
  if (is_adapter(catalog) && !has_adapter(first)) {
    options.edit.adapters.push_back({b.source});
    catalog = load_catalog(a.source, options.read);
  } else if (is_adapter(first) && !has_adapter(catalog)) {
    streams.warn(fmt::format("{} is an adapter; name the base first to see what merging changes",
                             first.path));
  }
  return {apply_edits(std::move(catalog), options.edit), options};
}

}  // namespace

int run_diff(const Streams& streams, const Operand& a, const Operand& b, Form form,
             bool worst_first) {
  const Tree tree_a = a.load_verified(streams, /*judges_values=*/true);
  streams.warn_about(tree_a.catalog().findings);
  const Tree tree_b = load_second(streams, a, tree_a.catalog(), b);
  streams.warn_about(tree_b.catalog().findings);

  DiffReport report(tree_a.model(), tree_b.model(), streams.messages);
  if (worst_first) report.put_worst_first();
  for (const Tree* tree : {&tree_a, &tree_b}) {
    if (report.is_same()) break;
    for (const std::string& sentence : tree->catalog().unknown_values())
      streams.warn(fmt::format("{}: {}", tree->catalog().path, sentence));
  }
  if (form == Form::json) {
    report.print_json(streams.out);
  } else {
    report.print_text(streams.out, form == Form::layers);
  }
  if (!report.doubt().empty()) {
    streams.out.flush();
    fail(ENOTSUP, "cannot tell whether the models differ: {}", report.doubt());
  }
  return report.is_same() ? status_fine : status_found;
}

}  // namespace stfs
