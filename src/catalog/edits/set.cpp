// set=NAME[INDEX]=NUMBER and set=GLOB[nonfinite]=NUMBER
#include <cmath>

#include "base/text.h"
#include "catalog/edits.h"
#include "catalog/edits/globs.h"
#include "catalog/edits/numbers_in_text.h"
#include "catalog/edits/position_lists.h"
#include "tensor/kernels/convert.h"
#include "view/computed_elements.h"
#include "view/splice.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

// Which positions change is known only when they are read.
class MendedValues final : public ComputedElements {
 public:
  MendedValues(const Tensor& tensor, const Tensor& number)
      : ComputedElements(tensor.dtype()), content_(tensor) {
    draw_on(tensor);
    TensorContent(number).read(0, std::span(number_).first(width()));
  }

 private:
  void compute(uint64_t first, uint64_t count, std::byte* out) const override {
    content_.read(first * width(), {out, count * width()});
    dtype() == Dtype::f64 ? mend<double>(Dtype::f64, count, out)
                          : mend<float>(Dtype::f32, count, out);
  }

  template <class Real>
  void mend(Dtype real, uint64_t count, std::byte* out) const {
    std::array<Real, 1024> values;
    for (uint64_t done = 0; done < count; done += values.size()) {
      const uint64_t taken = std::min(values.size(), count - done);
      convert(dtype(), out + done * width(), real, reinterpret_cast<std::byte*>(values.data()),
              taken);
      for (uint64_t i = 0; i < taken; ++i) {
        if (!std::isfinite(values[i]))
          std::memcpy(out + (done + i) * width(), number_.data(), width());
      }
    }
  }

  TensorContent content_;
  std::array<std::byte, sizeof(double)> number_{};
};

class Setter {
 public:
  explicit Setter(Catalog& catalog) : catalog_(catalog), ties_(find_ties(catalog)) {
    for (uint32_t i = 0; i < catalog.size(); ++i)
      positions_.emplace(catalog.full_name(catalog[i]), i);
  }

  void run(std::span<const SetRule> rules) {
    for (const SetRule& rule : rules) {
      for (const uint32_t position : targets_of(rule)) rules_of_[position].push_back(&rule);
    }
    for (const auto& [position, own] : rules_of_) {
      const auto tie = ties_.find(position);
      const auto first = tie == ties_.end() ? rules_of_.end() : rules_of_.find(tie->second);
      if (first == rules_of_.end() || !std::ranges::equal(first->second, own, sets_the_same)) {
        apply(catalog_.entries[position], own);
        continue;
      }
      const std::string_view name = catalog_[position].name();
      catalog_.entries[position] = catalog_[tie->second];
      catalog_.entries[position].rename(name);
    }
    for (const auto& [later, first] : ties_) {
      if (catalog_[later].is_identical_to(catalog_[first])) continue;
      Findings(catalog_.findings, false)
          .warn("{}: set= changes only one of {} and {}, which were tied", catalog_.path,
                quote(catalog_.full_name(catalog_[first])),
                quote(catalog_.full_name(catalog_[later])));
    }
  }

 private:
  static bool sets_the_same(const SetRule* a, const SetRule* b) {
    return a->index == b->index && a->number == b->number;
  }

  std::vector<uint32_t> targets_of(const SetRule& rule) const {
    if (const auto named = positions_.find(rule.name); named != positions_.end())
      return {named->second};
    std::vector<uint32_t> targets;
    const GlobMatcher matcher;
    for (uint32_t i = 0; rule.is_for_nonfinite() && i < catalog_.size(); ++i) {
      const bool has_floats = kind_of(catalog_[i].dtype()) == DtypeKind::floating ||
                              kind_of(catalog_[i].dtype()) == DtypeKind::complex ||
                              is_block_type(catalog_[i].dtype());
      if (has_floats && matcher.matches(rule.name, catalog_.full_name(catalog_[i])))
        targets.push_back(i);
    }
    if (!targets.empty()) return targets;
    fail(EINVAL, "{}: set={} names no tensor{}{}", catalog_.path, rule.text(),
         rule.is_for_nonfinite()                    ? " of floats"
         : rule.name.find('*') != std::string::npos ? "; a glob goes only with [nonfinite]"
                                                    : "",
         catalog_.suggest_name(rule.name));
  }

  void apply(Entry& entry, std::span<const SetRule* const> rules) {
    Tensor tensor = entry.tensor();
    // Neighbouring rules share one overlay, so that a thousand do not nest a thousand deep.
    std::vector<Picked> picks;
    std::vector<Tensor> values;
    const auto lay_over = [&] {
      if (picks.empty()) return;
      tensor = overlaid(std::move(tensor), std::exchange(picks, {}), std::exchange(values, {}),
                        [](size_t, size_t, const Shape&) {});
    };
    for (const SetRule* const& rule : rules) {
      try {
        if (entry.role() == Role::codes || is_block_type(entry.dtype()))
          fail(EINVAL, "it holds a quantised weight's codes, not its values; add dequantize");
        Tensor number = parse_value(rule->number, entry.dtype(), entry.source());
        if (rule->is_for_nonfinite()) {
          if (kind_of(entry.dtype()) != DtypeKind::floating)
            fail(EINVAL, "its values are all finite");
          lay_over();
          tensor = {std::make_shared<MendedValues>(tensor, number),
                    Layout::row_major(entry.shape())};
          continue;
        }
        const Shape& shape =
            picks.emplace_back(tensor.layout.shape(), rule->steps, &lists_).view_shape();
        if (element_count(shape) == 0) fail(EINVAL, "the index picks no position");
        number.layout = Layout::strided(shape, Shape(shape.size()));
        values.push_back(std::move(number));
        if (&rule == &rules.back()) lay_over();
      } catch (const Error& error) {
        fail(error.code(), "{}: set={} does not fit {}, which is {} {}: {}", catalog_.path,
             rule->text(), quote(catalog_.full_name(entry)), code_of(entry.dtype()),
             bracketed(entry.shape()), error.what());
      }
    }
    const Role role = entry.role();
    catalog_.derive(entry, {.tensor = std::move(tensor),
                            .quantisation = std::string(entry.quantisation()),
                            .home = &entry.home(),
                            .adapters = std::string(entry.adapters())});
    entry.set_role(role);
  }

  Catalog& catalog_;
  const Ties ties_;
  PositionLists lists_{*catalog_.options.opener};
  std::unordered_map<std::string, uint32_t> positions_;
  std::map<uint32_t, std::vector<const SetRule*>> rules_of_;
};

}  // namespace

Catalog apply_sets(Catalog catalog, std::span<const SetRule> rules) {
  Setter(catalog).run(rules);
  return catalog;
}

}  // namespace stfs
