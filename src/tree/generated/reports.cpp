#include "tree/generated/generated.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/sha256.h"
#include "base/unicode.h"
#include "content/joined.h"
#include "discover/run.h"
#include "history/figure.h"
#include "tree/views.h"

namespace stfs {
namespace {

// A report's line is of the same length with or without its figures, which gives the file's size.
class ChecksumList {
 public:
  explicit ChecksumList(const Model& model) : model_(model) {}

  size_t line_count() const { return model_.catalog.size(); }

  // As sha256sum does, it doubles backslashes and says so with one more at the start.
  std::string line(size_t line, bool is_blank) const {
    const uint32_t tensor = model_.hierarchy.tensors_in_order()[line];
    std::string digest(Sha256::hex_length, ' ');
    if (!is_blank) {
      const View view = whole_view(model_.catalog, tensor);
      digest = *model_.results.sha256(view.key, view.tensor);
    }
    std::string path;
    for (const char c : model_.hierarchy.path_of_tensor(tensor)) path.append(c == '\\' ? 2 : 1, c);
    return fmt::format("{}{}  ./{}\n", path.find('\\') != path.npos ? "\\" : "", digest, path);
  }

 private:
  Model model_;
};

class StatisticsTable {
 public:
  explicit StatisticsTable(const Model& model) : model_(model) {
    for (uint32_t i = 0; i < model.catalog.size(); ++i) {
      dtype_width_ = std::max(dtype_width_, code_of(model.catalog[i].dtype()).size());
      count_width_ = std::max(count_width_, std::to_string(model.catalog[i].count()).size());
    }
  }

  size_t line_count() const { return 1 + model_.catalog.size(); }

  std::string line(size_t line, bool is_blank) const {
    if (line == 0)
      return format("dtype", "count", {"nan", "inf", "zeros", "min", "max", "mean", "std"}, "path");
    const uint32_t tensor = model_.hierarchy.tensors_in_order()[line - 1];
    const Entry& entry = model_.catalog[tensor];
    return format(code_of(entry.dtype()), std::to_string(entry.count()),
                  is_blank ? no_figures() : figures_of(whole_view(model_.catalog, tensor)),
                  printable(model_.hierarchy.path_of_tensor(tensor)));
  }

 private:
  using Figures = std::array<std::string, 7>;
  static Figures no_figures() { return {"-", "-", "-", "-", "-", "-", "-"}; }

  Figures figures_of(const View& view) const {
    if (kind_of(view.tensor.dtype()) == DtypeKind::complex || !view.tensor.has_values())
      return no_figures();
    const Statistics s = model_.results.statistics(view.key, view.tensor);
    const auto figure = [&](long double value) {
      return s.finite() == 0 ? "-" : fmt::format("{:.6g}", static_cast<double>(value));
    };
    return {
        std::to_string(s.nan), std::to_string(s.inf), std::to_string(s.zeros),       figure(s.min),
        figure(s.max),         figure(s.mean),        figure(s.standard_deviation())};
  }

  std::string format(std::string_view dtype, std::string_view count, const Figures& figures,
                     std::string_view path) const {
    constexpr size_t counts = 3;
    constexpr size_t longest_figure = std::string_view("-1.23456e+308").size();
    std::string text = fmt::format("{:{}} {:>{}}", dtype, dtype_width_, count, count_width_);
    for (size_t i = 0; i < figures.size(); ++i) {
      text += fmt::format(" {:>{}}", figures[i], i < counts ? count_width_ : longest_figure);
    }
    return fmt::format("{} {}\n", text, path);
  }

  Model model_;
  size_t dtype_width_ = 5;
  size_t count_width_ = 5;
};

template <class Lines>
std::function<ContentPtr()> report_of(const Model& model) {
  struct Plan {
    Lines lines;
    Offsets offsets;
  };
  const auto plan = std::make_shared<Lazy<Plan>>([model] {
    const Lines lines(model);
    return Plan{lines, {lines.line_count(), [&](size_t i) { return lines.line(i, true).size(); }}};
  });
  return [plan] {
    const Plan& ready = plan->get();
    return make_report(ready.offsets,
                       [&ready](size_t line) { return ready.lines.line(line, false); });
  };
}

// Empty unless the model's folder is a training run whose names every reader may see.
std::vector<Folder::Item> series_of(const Catalog& catalog) {
  if (!catalog.folder) return {};
  try {
    std::vector<std::vector<Folder::Item>> series = find_series(catalog.folder);
    if (series.size() != 1 || !catalog.folder->is_shareable(catalog.sources())) return {};
    return std::move(series[0]);
  } catch (const Error&) {
    return {};  // A folder that cannot be listed can still be a model.
  }
}

// The checkpoints are opened anew, through the catalog's opener, so that each gets the options.
ContentPtr history_figure(const Model& model, const std::vector<Folder::Item>& series) {
  return model.results.picture("history", history::svg_size(series.size()), [model, series] {
    const Catalog& run = model.catalog;
    ReadOptions read = model.options.read;
    read.opener = run.options.opener;
    EditOptions edit = model.options.edit;
    edit.judges_values = true;
    return history::svg_of(
        run.path, history::trace(history::checkpoints_in(run.folder, series, read, edit), {}));
  });
}

}  // namespace

// The analyser loses track of a std::function that is moved into a vector.
// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks)
void add_reports(const Model& model, GeneratedFiles& files) {
  files.push_back({".virtual/reports/SHA256SUMS", report_of<ChecksumList>(model)});
  files.push_back({".virtual/reports/stats.txt", report_of<StatisticsTable>(model)});
  if (const std::vector<Folder::Item> series = series_of(model.catalog); !series.empty())
    files.push_back(
        {".virtual/reports/history.svg", [=] { return history_figure(model, series); }});
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

}  // namespace stfs
