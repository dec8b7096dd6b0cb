#include "catalog/edits/sums.h"

#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "catalog/adapters/keys.h"
#include "catalog/config/differences.h"
#include "catalog/edits.h"
#include "catalog/edits/filters.h"
#include "catalog/load.h"
#include "catalog/quantised/dequantise.h"
#include "catalog/quantised/stored_weights.h"

namespace stfs {
namespace {

bool is_summed(const Entry& entry) {
  return kind_of(entry.dtype()) == DtypeKind::floating;
}

bool has_doubles(const Sum& sum) {
  return sum.start.dtype() == Dtype::f64 || std::ranges::any_of(sum.addends, [](const Addend& a) {
           return a.tensor.dtype() == Dtype::f64;
         });
}

// A model whose tensors are added to those of the same names.
class Partner {
 public:
  Partner(const Catalog& model, const ScaledSource& source, std::string_view option,
          const EditOptions& edits)
      : model_(model), option_(option), factor_(source.factor) {
    auto [location, options] = locate_operand(model, source.source);
    catalog_ = load_catalog(std::move(location), options);
    if (is_adapter(catalog_) && !has_adapter(model))
      fail(EINVAL, "{} is an adapter; merge it with lora=, not {}=", catalog_.path, option);
    if (edits.dequantise || edits.decodes_unasked())
      catalog_ = dequantise(std::move(catalog_), edits);
    if (!edits.dequantise) quantised::mark_stored_weights(catalog_);
    for (uint32_t i = 0; i < catalog_.size(); ++i)
      positions_.emplace(catalog_.full_name(catalog_[i]), i);
    is_claimed_.resize(catalog_.size());
  }

  const Entry& claim_partner_of(const Entry& entry) {
    const std::string name = model_.full_name(entry);
    const auto found = positions_.find(name);
    if (found == positions_.end()) {
      fail(EINVAL,
           "{}={} has no tensor {}{}{}; if both are the same model, leave it out with exclude=",
           option_, catalog_.path, quote(name), advice_on_codes(), catalog_.suggest_name(name));
    }
    const Entry& partner = catalog_[found->second];
    refuse_summing_codes(catalog_, partner, option_);
    if (!is_summed(partner) || !std::ranges::equal(partner.shape(), entry.shape())) {
      fail(EINVAL,
           "{}={}: tensor {} is {} {} there, but {} {} in {}; leave it out with exclude=", option_,
           catalog_.path, quote(name), code_of(partner.dtype()), bracketed(partner.shape()),
           code_of(entry.dtype()), bracketed(entry.shape()), model_.path);
    }
    is_claimed_[found->second] = true;
    return partner;
  }

  double factor() const { return factor_; }

  // A float tensor that nobody claimed shows that this is another model, unless a filter names it.
  Catalog finish(const Filters& filters, const std::unordered_set<std::string>& removed) && {
    for (uint32_t i = 0; i < catalog_.size(); ++i) {
      if (is_claimed_[i]) continue;
      const std::string name = catalog_.full_name(catalog_[i]);
      if (!filters.keep(name) || removed.contains(name)) {
        catalog_.filtered_out.push_back(catalog_[i]);
      } else if (is_summed(catalog_[i])) {
        refuse_summing_codes(catalog_, catalog_[i], option_);
        fail(EINVAL,
             "{}={} has the tensor {}, but {} has no floats of that name; leave it out with "
             "exclude=",
             option_, catalog_.path, quote(name), model_.path);
      }
    }
    return std::move(catalog_);
  }

 private:
  std::string_view advice_on_codes() const {
    const bool has_codes = std::ranges::count(catalog_.entries, Role::codes, &Entry::role) > 0;
    return has_codes ? "; it is quantised, so add dequantize" : "";
  }

  const Catalog& model_;
  std::string_view option_;
  double factor_;
  Catalog catalog_;
  std::unordered_map<std::string, uint32_t> positions_;
  std::vector<bool> is_claimed_;
};

// `removed` has the full names of the tensors that the filters took out, as they would be by now.
Catalog sum_with(Catalog catalog, std::span<const ScaledSource> sources, bool is_mean,
                 const std::unordered_set<std::string>& removed, const EditOptions& options) {
  const std::string_view option = is_mean ? "average" : "add";
  for (const Entry& entry : catalog.entries) refuse_summing_codes(catalog, entry, option);
  if (std::ranges::none_of(catalog.entries, is_summed))
    fail(EINVAL, "{}: {}= would change nothing, as no tensor holds floats", catalog.path, option);
  std::vector<Partner> partners;
  partners.reserve(sources.size());
  for (const ScaledSource& source : sources)
    partners.emplace_back(catalog, source, option, options);

  const Ties ties = find_ties(catalog);
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    Entry& entry = catalog.entries[i];
    if (!is_summed(entry)) continue;
    const auto tie = ties.find(i);
    bool stays_tied = tie != ties.end();
    Sum sum{.start = entry.uncast_tensor(), .is_mean = is_mean};
    for (Partner& partner : partners) {
      const Entry& term = partner.claim_partner_of(entry);
      if (stays_tied)
        stays_tied = term.is_identical_to(partner.claim_partner_of(catalog[tie->second]));
      if (partner.factor() != 0) sum.addends.push_back({term.uncast_tensor(), partner.factor()});
    }
    if (stays_tied) {
      const std::string_view name = entry.name();
      entry = catalog[tie->second];
      entry.rename(name);
    } else if (!sum.addends.empty()) {
      show_sum(catalog, entry, std::move(sum), options, std::string(entry.adapters()));
    }
  }

  const Filters filters(options);
  Findings findings(catalog.findings, false);
  if (is_adapter(catalog)) {
    findings.warn(
        "{}= sums the adapters' factors, which does not sum their effects; for that, give each to "
        "lora=",
        option);
  }
  for (Partner& partner : partners) {
    Catalog used = std::move(partner).finish(filters, removed);
    warn_of_other_settings(catalog, used, findings);
    // A file that the partner leaves out is no loss: every tensor has been accounted for.
    for (Finding& finding : used.findings) {
      if (finding.severity == Severity::unused_file) continue;
      finding.severity = Severity::warning;
      catalog.findings.push_back(finding);
    }
    catalog.patches.push_back(std::move(used));
  }
  return catalog;
}

}  // namespace

Catalog apply_average(Catalog catalog, const EditOptions& options) {
  return sum_with(std::move(catalog), options.averaged, true, {}, options);
}

Catalog apply_additions(Catalog catalog, const EditOptions& options) {
  std::unordered_set<std::string> removed;
  for (const Entry& entry : removed_under_new_names(catalog, options))
    removed.insert(catalog.full_name(entry));
  return sum_with(std::move(catalog), options.added, false, removed, options);
}

std::pair<Location, ReadOptions> locate_operand(const Catalog& catalog, const std::string& source) {
  ReadOptions options = catalog.options;
  options.partial = false;
  options.variant.clear();
  try {
    return {locate(source, options), options};
  } catch (const Error& error) {
    const std::string_view last = after_last(':', source);
    if (error.code() != ENOENT || last == source ||
        last.find_first_not_of("0123456789.-") != last.npos)
      throw;
    fail(ENOENT, "{}; a factor comes first, as in 0.5:SOURCE, and only lora= and add= take one",
         error.what());
  }
}

void refuse_summing_codes(const Catalog& catalog, const Entry& entry, std::string_view option) {
  if (entry.role() == Role::none && !is_block_type(entry.dtype())) return;
  fail(EINVAL, "{}: {} belongs to a quantised weight, and {}= needs real values; add dequantize",
       catalog.path, quote(catalog.full_name(entry)), option);
}

void show_sum(Catalog& catalog, Entry& entry, Sum sum, const EditOptions& options,
              std::string adapters) {
  const Dtype dtype = options.dtype.value_or(entry.dtype());
  if (!is_conversion_target(dtype)) {
    fail(EINVAL, "{}: {} is {}, and rounding a sum to that would lose most of it; add dtype=bf16",
         catalog.path, quote(catalog.full_name(entry)), code_of(dtype));
  }
  const Dtype precision = dtype == Dtype::f64 || has_doubles(sum) ? Dtype::f64 : Dtype::f32;
  catalog.derive(entry, {.tensor = tensor_of_sum(std::move(sum), precision),
                         .quantisation = std::string(entry.quantisation()),
                         .home = &entry.home(),
                         .adapters = std::move(adapters)});
  entry.show_as(dtype);
}

}  // namespace stfs
