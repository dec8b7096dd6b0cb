#include "catalog/edits.h"

#include <algorithm>

#include "base/hash_index.h"
#include "base/limits.h"
#include "base/text.h"
#include "catalog/adapters/merge.h"
#include "catalog/config/follower.h"
#include "catalog/edits/patch.h"
#include "catalog/edits/stored_codes.h"
#include "catalog/edits/sums.h"
#include "catalog/like/like.h"
#include "catalog/quantised/dequantise.h"

namespace stfs {
namespace {

bool looks_quantised(const Entry& entry) {
  const DtypeKind kind = kind_of(entry.dtype());
  if (kind == DtypeKind::blocks || entry.role() == Role::codes) return true;
  if (bits_of(entry.dtype()) <= 8 && (kind == DtypeKind::floating || kind == DtypeKind::opaque))
    return true;
  if (kind != DtypeKind::signed_integer && kind != DtypeKind::unsigned_integer) return false;
  // Integers alone mean nothing: position ids, masks and step counters are integers too.
  const std::string_view last = after_last('.', entry.name());
  return last.find("weight") != last.npos || last.ends_with("blocks") || last == "qzeros" ||
         (entry.dtype() == Dtype::i8 && entry.shape().size() >= 2);
}

// Other schemes keep their scales in tensors that are shown; PyTorch keeps them in the pickle.
void warn_of_unapplied_scales(Catalog& catalog) {
  Findings findings(catalog.findings, false);
  std::optional<std::string_view> advice;
  for (const WeightFile& file : catalog.files) {
    if (file.quantisations.empty() || catalog.components[catalog.component_of(file)].dequantised_to)
      continue;
    if (!advice) advice = dequantise_advice(catalog);
    const size_t first_new = catalog.findings.size();
    for (const TorchQuantisation& each : file.quantisations) {
      findings.omit_tensor(
          std::string(each.name),
          "{}: tensor {} is quantised; its stored integers are shown, without their scale and zero "
          "point{}",
          file.source->path(), quote(each.name), *advice);
    }
    for (Finding& finding : std::span(catalog.findings).subspan(first_new))
      finding.component = catalog.component_of(file);
  }
}

Catalog strip(Catalog catalog, const std::string& prefix) {
  bool found_prefix = false;
  bool leaves_a_dot = false;
  for (Entry& entry : catalog.entries) {
    if (!entry.name().starts_with(prefix)) continue;
    entry.rename(entry.name().substr(prefix.size()));
    found_prefix = true;
    leaves_a_dot |= entry.name().starts_with('.');
  }
  if (const auto clash = find_clash(catalog)) {
    const Entry& entry = catalog[clash->second];
    fail(EINVAL, "{}: strip= would give {} the name of tensor {}; exclude= one of them",
         catalog.path, quote(prefix + std::string(entry.name())), quote(catalog.full_name(entry)));
  }
  if (!found_prefix) {
    Findings(catalog.findings, false)
        .warn("{}: strip= changes nothing, as no name starts with {}", catalog.path, quote(prefix));
  }
  if (leaves_a_dot) {
    Findings(catalog.findings, false)
        .warn("{}: strip= leaves names that start with a dot; did you mean {}?", catalog.path,
              shell_word("strip=" + prefix + '.'));
  }
  return catalog;
}

Catalog cast(Catalog catalog, Dtype dtype) {
  const auto quantised = std::ranges::find_if(catalog.entries, looks_quantised);
  if (quantised != catalog.entries.end()) {
    Findings(catalog.findings, false)
        .warn("{} is quantised ({} is {}): dtype= leaves such weights alone{}{}", catalog.path,
              quote(catalog.full_name(*quantised)), code_of(quantised->dtype()),
              quantised->role() == Role::codes ? ", and their helpers too" : "",
              dequantise_advice(catalog));
  }
  for (Entry& entry : catalog.entries) {
    if (is_conversion_target(entry.dtype()) && !entry.has_final_dtype()) entry.show_as(dtype);
  }
  return catalog;
}

}  // namespace

std::optional<std::pair<uint32_t, uint32_t>> find_clash(const Catalog& catalog) {
  HashIndex seen(catalog.size());
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const Entry& entry = catalog[i];
    const auto same_name = [&](uint32_t other) {
      return catalog[other].name() == entry.name() &&
             catalog[other].component() == entry.component();
    };
    if (const auto other = seen.insert(random_hash(entry.name(), entry.component()), i, same_name))
      return std::pair(*other, i);
  }
  return std::nullopt;
}

Catalog apply_edits(Catalog catalog, const EditOptions& options) {
  if (options.like.empty() && !options.fills.empty())
    fail(EINVAL, "fill= takes tensors from the BASE of like=, which is not given");
  std::timespec_get(&catalog.edited_at, TIME_UTC);
  if (!options.adapters.empty()) set_adapters_aside(catalog);
  if (options.dequantise || options.decodes_unasked())
    catalog = dequantise(std::move(catalog), options);
  std::optional<StoredCodes> codes;
  if (!options.dequantise) {
    codes.emplace(catalog);
    warn_of_unapplied_scales(catalog);
  }
  ConfigFollower follower;
  if (options.goes_by_names() && options.like.empty()) follower = ConfigFollower(catalog);
  if (options.filters()) catalog = filter(std::move(catalog), options);
  if (codes) codes->follow_filter(catalog);
  if (!options.averaged.empty()) catalog = apply_average(std::move(catalog), options);
  if (!options.strip.empty() || !options.renames.empty()) {
    const auto new_name_of = new_names_under(options);
    follower.follow(
        catalog, [&](uint16_t, std::string_view name) { return std::vector{new_name_of(name)}; });
  }
  if (!options.strip.empty()) catalog = strip(std::move(catalog), options.strip);
  if (!options.renames.empty()) catalog = rename(std::move(catalog), options.renames);
  const auto follow_codes = [&](const NewPositions& positions) {
    if (codes) codes->follow(positions);
  };
  if (!options.definitions.empty()) follow_codes(apply_definitions(catalog, options.definitions));
  if (!options.like.empty()) {
    if (codes) codes->note_inconsistencies(catalog);
    codes.reset();
    Catalog base = load_base(catalog, options);
    follower = ConfigFollower(base);
    catalog = make_like(std::move(catalog), std::move(base), options);
  }
  if (!options.adapters.empty()) catalog = merge_adapters(std::move(catalog), options);
  if (!options.added.empty()) catalog = apply_additions(std::move(catalog), options);
  for (const Catalog& partner : catalog.patches)
    std::ranges::copy(partner.filtered_out, std::back_inserter(catalog.filtered_out));
  follower.remember_ties(catalog);
  for (const LayersRule& rule : options.layers) follow_codes(apply_layers(catalog, rule, follower));
  if (!options.views.empty()) catalog = apply_views(std::move(catalog), options.views);
  if (codes) codes->note_inconsistencies(catalog);
  if (!options.adapters.empty()) std::ranges::stable_sort(catalog.entries, {}, &Entry::component);
  if (options.dtype) catalog = cast(std::move(catalog), *options.dtype);
  check_patch_count(catalog.path, options.patches.size(), catalog.size());
  for (const std::string& source : options.patches)
    catalog = apply_patch(std::move(catalog), source, options);
  if (!options.sets.empty()) catalog = apply_sets(std::move(catalog), options.sets);
  follower.finish(catalog, !options.layers.empty());
  return catalog;
}

}  // namespace stfs
