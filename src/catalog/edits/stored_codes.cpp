#include "catalog/edits/stored_codes.h"

#include <map>
#include <set>

#include "base/text.h"
#include "catalog/edits.h"
#include "catalog/quantised/dequantise.h"
#include "catalog/quantised/helper_names.h"
#include "catalog/quantised/settings.h"

namespace stfs {
namespace {

// One finding stands for all the weights that an edit broke in the same way.
class Breakages {
 public:
  void add(std::string what) {
    if (!what.empty() && count_++ == 0) first_ = std::move(what);
  }

  void note(Catalog& catalog, std::optional<std::string_view> advice = std::nullopt) const {
    if (count_ == 0) return;
    Findings(catalog.findings, false)
        .note_inconsistency("{}: {}{}, so an export would be inconsistent{}", catalog.path, first_,
                            count_ > 1 ? fmt::format(" (and {} more like that)", count_ - 1) : "",
                            advice ? *advice : dequantise_advice(catalog));
  }

 private:
  std::string first_;
  size_t count_ = 0;
};

// A view such as .f32 of F32 changes nothing.
bool shows_same_elements(const Entry& shown, const Entry& stored) {
  if (!shown.is_edited()) return true;
  const std::optional<uint64_t> offset = shown.tensor().source_offset();
  return shown.dtype() == stored.dtype() && std::ranges::equal(shown.shape(), stored.shape()) &&
         offset && offset == stored.tensor().source_offset();
}

// The length of the prefix of a weight's tensors' names that a rename may replace.
size_t shared_start(std::span<const Entry> stored, const quantised::StoredWeight& weight) {
  const std::string_view codes = stored[weight[0]].name();
  const std::string_view leaf = after_last('.', codes);
  const size_t prefix = codes.size() - leaf.size();
  size_t length =
      prefix + (quantised::is_layers_own_weight(leaf) ? 0 : quantised::stem_of(leaf).size());
  for (const uint32_t helper : weight) {
    while (!stored[helper].name().starts_with(codes.substr(0, length)))
      length = codes.substr(0, length - 1).rfind('.') + 1;
  }
  return length;
}

// The name that `dequantize` gives to these codes.
std::string decoded_name(std::string_view codes) {
  const std::string_view leaf = after_last('.', codes);
  if (quantised::is_layers_own_weight(leaf))
    return std::string(codes.substr(0, codes.size() - leaf.size())) + "weight";
  const std::string_view stem = quantised::stem_of(codes);
  return std::string(stem == codes ? codes : stem.substr(0, stem.size() - 1));
}

std::string_view role_in_words(const Entry& entry) {
  return entry.role() == Role::codes ? "the codes" : "a helper";
}

std::string_view layer_of(std::string_view codes) {
  const size_t dot = codes.rfind('.');
  return codes.substr(0, dot == codes.npos ? 0 : dot);
}

// The settings of each component, read when first needed.
class SettingsOfComponents {
 public:
  explicit SettingsOfComponents(const Catalog& catalog) : catalog_(catalog) {}

  // Damaged settings decode nothing, so no new name can change what they give. Settings that
  // cannot be read for another reason, such as privacy, may say anything.
  bool treat_alike(const Entry& stored, const Entry& shown) {
    const Component& component = catalog_.components[stored.component()];
    if (stored.name() == shown.name() || component.needs_no_config) return true;
    if (const auto unread = answers_.find(stored.component()); unread != answers_.end())
      return unread->second;
    try {
      const quantised::Settings& settings =
          read_
              .try_emplace(stored.component(), catalog_, component,
                           quantised::Purpose{.is_trial = true})
              .first->second;
      return settings.treats_alike(layer_of(stored.name()), layer_of(shown.name()));
    } catch (const Error& error) {
      const bool is_damage = dynamic_cast<const Damage*>(&error) != nullptr;
      if (!read_.contains(stored.component())) answers_[stored.component()] = is_damage;
      return is_damage;
    }
  }

 private:
  const Catalog& catalog_;
  std::map<uint16_t, quantised::Settings> read_;
  std::map<uint16_t, bool>
      answers_;  // For every layer of a component whose settings cannot be read.
};

// The names of each quantised weight's helpers, under the full name of its codes.
std::map<std::string, std::set<std::string>> helpers_by_codes(Catalog& catalog) {
  std::map<std::string, std::set<std::string>> found;
  for (const quantised::StoredWeight& weight : quantised::mark_stored_weights(catalog)) {
    std::set<std::string>& helpers = found[catalog.full_name(catalog[weight[0]])];
    for (const uint32_t helper : std::span(weight).subspan(1))
      helpers.insert(catalog.full_name(catalog[helper]));
  }
  return found;
}

}  // namespace

StoredCodes::StoredCodes(Catalog& catalog) : weights_(quantised::mark_stored_weights(catalog)) {
  if (!weights_.empty() || std::ranges::any_of(catalog.entries, quantised::is_sign_of_codes))
    catalog.stored = catalog.arena.keep<Entry>(catalog.entries);
}

void StoredCodes::follow_filter(const Catalog& catalog) {
  uint32_t next = 0;
  for (const Entry& stored : catalog.stored) {
    const bool is_kept = next < catalog.size() && catalog[next].name() == stored.name() &&
                         catalog[next].component() == stored.component();
    positions_.push_back(is_kept ? next++ : gone);
  }
}

void StoredCodes::follow(std::span<const uint32_t> new_positions) {
  static_assert(gone == no_position);
  for (uint32_t& position : positions_)
    position = position == gone ? gone : new_positions[position];
}

std::string StoredCodes::find_parting(const Catalog& catalog,
                                      const quantised::StoredWeight& weight) const {
  const auto is_gone = [&](uint32_t stored) { return positions_[stored] == gone; };
  const auto dropped = std::ranges::find_if(weight, is_gone);
  const auto kept = std::ranges::find_if_not(weight, is_gone);
  if (dropped == weight.end() || kept == weight.end()) return "";
  return fmt::format("the filters keep {} but not {}, of the same quantised weight",
                     quote(catalog.full_name(catalog.stored[*kept])),
                     quote(catalog.full_name(catalog.stored[*dropped])));
}

std::string StoredCodes::find_misnaming(const Catalog& catalog,
                                        const quantised::StoredWeight& weight) const {
  if (weight.size() == 1 || positions_[weight[0]] == gone) return "";
  const size_t start = shared_start(catalog.stored, weight);
  const auto ending_of = [&](uint32_t stored) {
    return catalog.stored[stored].name().substr(start);
  };
  const std::string_view codes = catalog[positions_[weight[0]]].name();
  const std::string_view old_start = catalog.stored[weight[0]].name().substr(0, start);
  const std::string_view new_start = codes.substr(0, codes.size() - ending_of(weight[0]).size());
  const auto is_prefix = [](std::string_view text) { return text.empty() || text.ends_with('.'); };
  const bool are_codes_known =
      codes.ends_with(ending_of(weight[0])) && is_prefix(old_start) == is_prefix(new_start);
  for (const uint32_t helper : std::span(weight).subspan(1)) {
    if (positions_[helper] == gone) continue;
    const Entry& shown = catalog[positions_[helper]];
    if (are_codes_known && shown.name() == std::string(new_start).append(ending_of(helper)))
      continue;
    return fmt::format("under the names {} and {}, quantised codes are parted from their helper",
                       quote(catalog.full_name(catalog[positions_[weight[0]]])),
                       quote(catalog.full_name(shown)));
  }
  return "";
}

void StoredCodes::note_inconsistencies(Catalog& catalog) const {
  Breakages filtered;
  Breakages renamed;
  Breakages unlisted;
  Breakages viewed;
  SettingsOfComponents settings(catalog);
  for (const quantised::StoredWeight& weight : weights_) {
    filtered.add(find_parting(catalog, weight));
    renamed.add(find_misnaming(catalog, weight));
    if (positions_[weight[0]] == gone) continue;
    const Entry& stored = catalog.stored[weight[0]];
    const Entry& shown = catalog[positions_[weight[0]]];
    if (settings.treat_alike(stored, shown)) continue;
    unlisted.add(fmt::format("under the name {}, the codes {} lose the settings of their layer",
                             quote(catalog.full_name(shown)), quote(catalog.full_name(stored))));
  }
  for (size_t i = 0; i < positions_.size(); ++i) {
    const Entry& stored = catalog.stored[i];
    if (stored.role() == Role::none || positions_[i] == gone) continue;
    Entry& shown = catalog.entries[positions_[i]];
    shown.set_role(stored.role());  // A view is a new entry.
    if (shows_same_elements(shown, stored)) continue;
    viewed.add(fmt::format("view= changes {}, which is {} of a quantised weight",
                           quote(catalog.full_name(shown)), role_in_words(stored)));
  }
  for (const Breakages* each : {&filtered, &renamed, &unlisted, &viewed}) each->note(catalog);
}

void note_change_of_scheme(Catalog& catalog, Catalog& patch) {
  const auto given = helpers_by_codes(patch);
  if (given.empty()) return;
  const auto held = helpers_by_codes(catalog);
  std::set<std::string> values;
  for (const Entry& entry : catalog.entries) {
    if (entry.role() == Role::none && !quantised::may_be_codes(entry))
      values.insert(catalog.full_name(entry));
  }
  Breakages changed;
  for (const auto& [codes, helpers] : given) {
    const auto old = held.find(codes);
    if (old == held.end() && (held.empty() || values.contains(decoded_name(codes)))) {
      changed.add(fmt::format("{} gives the quantised codes {} where the model has none",
                              patch.path, quote(codes)));
    } else if (old != held.end() && !helpers.empty() && helpers != old->second) {
      changed.add(fmt::format("{} gives the codes {} with other helpers than the model has",
                              patch.path, quote(codes)));
    }
  }
  changed.note(catalog, "; -o dequantize patches the real values");
}

void refuse_patch_of_codes(const Catalog& catalog, const Entry& entry, const Tensor& patch) {
  const Shape shape = patch.layout.shape();
  if (entry.role() == Role::none ||
      (patch.dtype() == entry.dtype() && std::ranges::equal(shape, entry.shape()))) {
    return;
  }
  fail(EINVAL, "{} holds {} {}, but {} is {} of a quantised weight, which only {} {} can replace{}",
       patch.source().path(), code_of(patch.dtype()), bracketed(shape),
       quote(catalog.full_name(entry)), role_in_words(entry), code_of(entry.dtype()),
       bracketed(entry.shape()), dequantise_advice(catalog));
}

void refuse_values_beside_codes(const Catalog& catalog, std::span<const Entry> added) {
  if (added.empty()) return;
  std::map<std::pair<uint16_t, std::string>, const Entry*> by_decoded_name;
  for (const Entry& entry : catalog.entries) {
    if (entry.role() == Role::codes)
      by_decoded_name[{entry.component(), decoded_name(entry.name())}] = &entry;
  }
  for (const Entry& entry : added) {
    const auto codes = by_decoded_name.find({entry.component(), std::string(entry.name())});
    if (codes == by_decoded_name.end()) continue;
    fail(EINVAL, "{} gives {}, but the model holds that weight as the quantised codes {}{}",
         entry.source().path(), quote(catalog.full_name(entry)),
         quote(catalog.full_name(*codes->second)), dequantise_advice(catalog));
  }
}

void refuse_codes_beside_values(const Catalog& catalog, const Entry* replaced, const Entry& patch) {
  if (!catalog.components[patch.component()].dequantised_to || is_block_type(patch.dtype())) return;
  const std::string_view leaf = after_last('.', patch.name());
  const bool is_stored_form =
      replaced != nullptr
          ? !replaced->quantisation().empty() && quantised::may_be_codes(patch)
          : quantised::is_only_for_weights(leaf) || is_one_of(leaf, {"qweight", "weight_packed"});
  if (!is_stored_form) return;
  fail(EINVAL,
       "{} gives {} as a quantised model stores it, but this model is decoded; give real values, "
       "or the whole layer in one file of weights",
       patch.source().path(), quote(catalog.full_name(patch)));
}

}  // namespace stfs
