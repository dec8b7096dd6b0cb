#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/inspection.h"
#include "cli/commands/json_writer.h"
#include "cli/terminal/table.h"
#include "view/numbers.h"

namespace stfs {
namespace {

class CheckReport {
 public:
  CheckReport(Salvage salvaged, const TreeOptions& options, int progress_fd)
      : damage_(std::move(salvaged.damage)) {
    if (!salvaged.checkpoint) return;
    catalog_.emplace(std::move(*salvaged.checkpoint), options);
    hierarchy_.emplace(*catalog_);
    Inspection found = inspect(*catalog_, *hierarchy_, progress_fd);
    odd_ = std::move(found.odd);
    damage_.insert(damage_.end(), found.damage.begin(), found.damage.end());
  }

  bool is_ok() const { return damage_.empty() && count(Oddity::nonfinite) == 0; }

  void print_text(Output& out) const {
    for (const std::string& text : damage_) out.write_remark(Style::red, "damage", text);
    for (const std::string& text : warnings()) out.write_remark(Style::yellow, "warning", text);
    constexpr std::array<Column, 5> columns{{{"finding", ColumnKind::label},
                                             {"tensor", ColumnKind::text},
                                             {"NaN", ColumnKind::number},
                                             {"inf", ColumnKind::number},
                                             {"first at", ColumnKind::text}}};
    print_table(out, columns, odd_.size(), [&](size_t i) { return row_of(odd_[i]); });
    out.write_remark(is_ok() ? Style::green : Style::red, is_ok() ? "ok" : "failed", verdict());
  }

  void print_json(Output& out) const {
    const Catalog::Totals totals = catalog_ ? catalog_->totals() : Catalog::Totals{};
    JsonWriter json(out);
    json.field("ok", is_ok() ? "true" : "false");
    json.field("tensors", std::to_string(catalog_ ? catalog_->size() : 0));
    json.field("parameters", std::to_string(totals.elements));
    json.field("bytes", std::to_string(totals.bytes));
    json.strings("damage", damage_);
    json.strings("warnings", warnings());
    for (const auto& [key, oddity] : {std::pair{"nonfinite", Oddity::nonfinite},
                                      {"all_zero", Oddity::all_zero},
                                      {"empty", Oddity::empty}}) {
      json.begin_array(key);
      for (const OddTensor& odd : odd_) {
        if (odd.oddity == oddity) json.item(json_of(odd));
      }
      json.end_array();
    }
    json.end();
  }

 private:
  size_t count(Oddity oddity) const { return std::ranges::count(odd_, oddity, &OddTensor::oddity); }

  std::span<const std::string> warnings() const {
    if (!catalog_) return {};
    return catalog_->checkpoint().warnings;
  }

  std::string first_position(const OddTensor& odd) const {
    return json_array(position_of_number(odd.first_nonfinite, catalog_->tensor(odd.tensor)));
  }

  Row row_of(const OddTensor& odd) const {
    const std::string path = hierarchy_->path_of_tensor(odd.tensor);
    if (odd.oddity != Oddity::nonfinite) {
      return {{odd.oddity == Oddity::empty ? "empty" : "all zero", path}, Style::yellow};
    }
    return {
        {"not finite", path, std::to_string(odd.nan), std::to_string(odd.inf), first_position(odd)},
        Style::red};
  }

  std::string json_of(const OddTensor& odd) const {
    std::string json = "{" + json_names(*catalog_, *hierarchy_, odd.tensor);
    if (odd.oddity == Oddity::nonfinite) {
      json += fmt::format(R"(,"nan":{},"inf":{},"first_nonfinite":{})", odd.nan, odd.inf,
                          first_position(odd));
    }
    return json + '}';
  }

  std::string verdict() const {
    if (!catalog_) return "no tensor could be read";
    const size_t nonfinite = count(Oddity::nonfinite);
    return fmt::format("{}{} {}", damage_.empty() ? "" : "damaged; ",
                       nonfinite == 0 ? "no NaN or infinity in"
                                      : fmt::format("NaN or infinity in {} of", nonfinite),
                       catalog_->summary());
  }

  std::optional<Catalog> catalog_;  // Nothing if no part of the model is intact.
  std::optional<Hierarchy> hierarchy_;
  std::vector<std::string> damage_;
  std::deque<OddTensor> odd_;
};

}  // namespace

int run_check(const Streams& streams, const Operand& model, bool as_json) {
  const TreeOptions options = model.options();
  const CheckReport report(salvage(model.source, options.read), options, streams.messages);
  if (as_json) {
    report.print_json(streams.out);
  } else {
    report.print_text(streams.out);
  }
  return report.is_ok() ? status_fine : status_found;
}

}  // namespace stfs
