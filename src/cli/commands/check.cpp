#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "base/alike_warnings.h"
#include "base/text.h"
#include "catalog/config/follower.h"
#include "catalog/edits.h"
#include "cli/commands/checksums.h"
#include "cli/commands/commands.h"
#include "cli/commands/inspection.h"
#include "cli/commands/replicas.h"
#include "cli/layers/grid.h"
#include "cli/terminal/table.h"
#include "io/remote/progress.h"
#include "json/writer.h"
#include "measure/numbers.h"
#include "tree/hierarchy.h"
#include "tree/options.h"
#include "view/joined_elements.h"

namespace stfs {
namespace {

class CheckReport {
 public:
  CheckReport(Salvage salvaged, const TreeOptions& options, int progress_fd)
      : damage_(std::move(salvaged.damage)) {
    if (!salvaged.catalog) return;
    catalog_ = apply_edits(std::move(*salvaged.catalog), options.edit);
    for (const Finding& finding : catalog_->findings) {
      (finding.severity == Severity::damage ? damage_ : warnings_).push_back(finding.text);
    }
    if (!options.edit.goes_by_names())
      std::ranges::move(find_what_config_lacks(*catalog_), std::back_inserter(warnings_));
    const std::vector<std::string> unknown = catalog_->unknown_values();
    warnings_.insert(warnings_.end(), unknown.begin(), unknown.end());
    has_unknown_values_ = !unknown.empty();
    hierarchy_.emplace(*catalog_, options.nested);
    Verifier verifier;
    verifier.add_all(*catalog_);
    verifier.start();
    Inspection found = inspect(*catalog_, hierarchy_->tensors_in_order(), progress_fd);
    odd_ = std::move(found.odd);
    peaks_ = std::move(found.peaks);
    damage_.insert(damage_.end(), found.damage.begin(), found.damage.end());
    std::ranges::move(compare_replicas(*catalog_), std::back_inserter(damage_));
    verified_ = verifier.finish(progress_fd, found.unreadable);
    damage_.insert(damage_.end(), verified_.damage.begin(), verified_.damage.end());
  }

  void add_warning(std::string text) { warnings_.push_back(std::move(text)); }

  bool is_ok() const { return damage_.empty() && count(Oddity::nonfinite) == 0; }

  void print_text(Output& out, bool by_layers) const {
    if (by_layers && catalog_) print_layers(out);
    for (const std::string& text : damage_) out.write_remark(Style::red, "damage", text);
    for (const std::string& text : out.terminal() ? fold_alike(warnings_) : warnings_)
      out.write_remark(Style::yellow, "warning", text);
    constexpr std::array<Column, 6> columns{{{"finding", ColumnKind::label},
                                             {"tensor", ColumnKind::name},
                                             {"NaN", ColumnKind::number},
                                             {"inf", ColumnKind::number},
                                             {"first at", ColumnKind::text},
                                             {"in", ColumnKind::note}}};
    print_table(out, columns, odd_.size(), [&](size_t i) { return row_of(odd_[i]); });
    print_verdict(out);
  }

  void print_json(Output& out) const {
    const Totals totals = catalog_ ? catalog_->add_up() : Totals{};
    json::IndentedWriter json;
    json.begin_object()
        .field("ok", is_ok())
        .field("tensors", totals.tensors)
        .field("parameters", totals.elements)
        .field("bytes", totals.bytes)
        .field("verified_files", verified_.files());
    for (const auto& [key, texts] : {std::pair{"damage", &damage_}, {"warnings", &warnings_}}) {
      json.key(key).begin_array();
      for (const std::string& text : *texts) json.value(text);
      json.end_array();
    }
    for (const auto& [key, oddity] : {std::pair{"nonfinite", Oddity::nonfinite},
                                      {"all_zero", Oddity::all_zero},
                                      {"empty", Oddity::empty}}) {
      json.key(key).begin_array();
      for (const OddTensor& odd : odd_) {
        if (odd.oddity == oddity) out.write(json.value(json_of(odd)).take());
      }
      json.end_array();
    }
    out.write(json.end_object().take() + '\n');
  }

 private:
  size_t count(Oddity oddity) const { return std::ranges::count(odd_, oddity, &OddTensor::oddity); }

  void print_verdict(Output& out) const {
    const std::string_view label = is_ok() ? "ok" : "failed";
    const Style style = is_ok() ? Style::green : Style::red;
    if (!catalog_) return out.write_remark(style, label, "no tensor could be read");
    const std::string one_line = verdict() + "; " + what_was_verified();
    if (label.size() + 2 + one_line.size() <= out.terminal().columns.value_or(SIZE_MAX))
      return out.write_remark(style, label, one_line);
    out.write_remark(style, label, verdict() + ';');
    out.write(std::string(label.size() + 2, ' ') + what_was_verified() + '\n');
  }

  void print_layers(Output& out) const {
    LayerGrid grid;
    for (uint32_t i = 0; i < peaks_.size(); ++i) {
      const bool is_known = !std::isnan(peaks_[i]);
      grid.add(hierarchy_->path_of_tensor(i),
               {is_known ? fmt::format("{:.3g}", peaks_[i]) : "-", is_known ? peaks_[i] : 0});
    }
    for (const OddTensor& odd : odd_) {
      if (odd.oddity != Oddity::nonfinite) continue;
      grid.add(hierarchy_->path_of_tensor(odd.tensor),
               {odd.nan > 0 ? "NaN" : "inf", INFINITY, Style::alarm});
    }
    grid.colour_outliers();
    grid.print(out, "largest");
    out.write("Cells: the largest magnitude; - no known values\n");
  }

  Shape first_position(const OddTensor& odd) const {
    return position_of_number(odd.first_nonfinite, (*catalog_)[odd.tensor].tensor());
  }

  std::string file_with_first(const OddTensor& odd) const {
    return file_of_position((*catalog_)[odd.tensor].tensor(), first_position(odd));
  }

  Row row_of(const OddTensor& odd) const {
    const std::string path = hierarchy_->path_of_tensor(odd.tensor);
    if (odd.oddity != Oddity::nonfinite) {
      return {{odd.oddity == Oddity::empty ? "empty" : "all zero", path}, {Style::yellow}};
    }
    return {
        {"not finite", path, std::to_string(odd.nan), std::to_string(odd.inf),
         bracketed(first_position(odd)), std::filesystem::path(file_with_first(odd)).filename()},
        {Style::red}};
  }

  json::Raw json_of(const OddTensor& odd) const {
    json::CompactWriter json;
    json.begin_object()
        .field("path", hierarchy_->path_of_tensor(odd.tensor))
        .field("name", (*catalog_)[odd.tensor].name());
    if (odd.oddity == Oddity::nonfinite) {
      json.field("nan", odd.nan)
          .field("inf", odd.inf)
          .field("first_nonfinite", first_position(odd));
      if (const std::string file = file_with_first(odd); !file.empty()) json.field("file", file);
    }
    return json.end_object().take_raw();
  }

  std::string verdict() const {
    const size_t nonfinite = count(Oddity::nonfinite);
    return fmt::format("{}{} {}{}", damage_.empty() ? "" : "damaged; ",
                       nonfinite == 0 ? "no NaN or infinity in"
                                      : fmt::format("NaN or infinity in {} of", nonfinite),
                       catalog_->add_up().summary(),
                       has_unknown_values_ ? ", as far as their values are known" : "");
  }

  std::string what_was_verified() const {
    const char* means = verified_.files() == 0         ? "a checksum"
                        : verified_.files_by_crc == 0  ? "the Hub's hash"
                        : verified_.files_by_hash == 0 ? "CRC"
                                                       : "the Hub's hash or CRC";
    const size_t others =
        std::ranges::count(catalog_->files_and_patches(), false, &WeightFile::gives_only_names) -
        verified_.files();
    return fmt::format("{} verified by {}{}", plural(verified_.files(), "file"), means,
                       verified_.files() > 0 && others > 0 ? fmt::format(", {} not", others) : "");
  }

  std::optional<Catalog> catalog_;  // Nothing if no part of the model is intact.
  std::optional<Hierarchy> hierarchy_;
  std::vector<std::string> damage_;
  std::vector<std::string> warnings_;
  std::deque<OddTensor> odd_;
  std::vector<double> peaks_;
  Verification verified_;
  bool has_unknown_values_ = false;
};

}  // namespace

int run_check(const Streams& streams, const Operand& model, Form form) {
  std::mutex mutex;
  std::set<std::string> wrong_downloads;
  TreeOptions options = model.options();
  options.edit.judges_values = true;
  options.read.on_wrong_download = [&](const std::string& warning) {
    const std::lock_guard lock(mutex);
    wrong_downloads.insert(warning);
  };
  const auto load = [&] {
    const FetchProgress progress(streams.messages);
    return salvage(model.source, options.read);
  };
  CheckReport report(load(), options, streams.messages);
  for (const std::string& warning : wrong_downloads) report.add_warning(warning);
  if (form == Form::json) {
    report.print_json(streams.out);
  } else {
    report.print_text(streams.out, form == Form::layers);
  }
  return report.is_ok() ? status_fine : status_found;
}

}  // namespace stfs
