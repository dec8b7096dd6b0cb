// layers=[PREFIX][INDEX]
#include "base/limits.h"
#include "base/text.h"
#include "catalog/config/follower.h"
#include "catalog/config/vocabulary.h"
#include "catalog/edits.h"
#include "catalog/edits/position_lists.h"
#include "view/splice.h"

namespace stfs {
namespace {

struct ChosenStack {
  uint16_t component;
  std::string prefix;
  std::set<uint64_t> numbers;
};

// Without a PREFIX, the only stack; or else the only one that the config counts.
ChosenStack choose_stack(const Catalog& catalog, const LayersRule& rule) {
  std::vector<ChosenStack> all;
  std::vector<ChosenStack> counted;
  std::vector<std::string> names;
  for (size_t i = 0; i < catalog.components.size(); ++i) {
    const std::string& path = catalog.components[i].path;
    const std::string start = path.empty() ? "" : path + '/';
    const std::optional<json::Document> config = shareable_config_of(catalog, i);
    for (LayerStack& stack : stacks_of(catalog.entries, i, config ? config->top() : json::Node())) {
      names.push_back(start + stack.prefix);
      all.push_back({static_cast<uint16_t>(i), std::move(stack.prefix), std::move(stack.numbers)});
      if (!stack.counts.empty()) counted.push_back(all.back());
      if (!rule.prefix.empty() && names.back() == rule.prefix) return all.back();
    }
  }
  if (rule.prefix.empty() && (all.size() == 1 || counted.size() == 1))
    return all.size() == 1 ? all[0] : counted[0];
  if (all.empty())
    fail(EINVAL, "{}: layers= finds no layers, as no name has a number between dots", catalog.path);
  const std::string example = fmt::format("layers={}{}", names.front(), rule.index);
  names.resize(std::min<size_t>(names.size(), 8));
  fail(EINVAL, "{}: layers={}{} must name one of the stacks {}, as in {}", catalog.path,
       rule.prefix, rule.index, quoted_list(names, "or"), example);
}

// For each layer's number, its new ones.
std::multimap<uint64_t, uint64_t> renumber(const Catalog& catalog, const ChosenStack& stack,
                                           const LayersRule& rule) {
  const std::vector<uint64_t> numbers(stack.numbers.begin(), stack.numbers.end());
  std::multimap<uint64_t, uint64_t> renumbered;
  try {
    PositionLists lists(*catalog.options.opener);
    const Tensor list = tensor_in_memory("", Dtype::u8, {numbers.size()}, catalog[0].source());
    const Layout picked = apply_steps(list, rule.steps, &lists).layout.simplified();
    if (picked.count() == 0) fail(EINVAL, "it keeps none");
    for (uint64_t i = 0; i < picked.count(); ++i)
      renumbered.emplace(numbers[picked.offset() + picked.axes()[0].offset_of(i)], i);
  } catch (const Error& error) {
    fail(error.code(),
         "{}: layers={}{} does not fit the {} of {}: {}; join layers with 'and', as in "
         "layers=[:3and5:]",
         catalog.path, rule.prefix, rule.index, plural(numbers.size(), "layer"),
         quote(stack.prefix), error.what());
  }
  return renumbered;
}

}  // namespace

NewPositions apply_layers(Catalog& catalog, const LayersRule& rule, ConfigFollower& follower) {
  const ChosenStack stack = choose_stack(catalog, rule);
  const std::multimap<uint64_t, uint64_t> renumbered = renumber(catalog, stack, rule);
  const auto layer_of = [&](uint16_t component, std::string_view name) {
    return component == stack.component ? layer_in(stack.prefix, name) : std::nullopt;
  };
  const auto new_names = [&](uint16_t component, std::string_view name) {
    const std::optional<LayerName> layer = layer_of(component, name);
    if (!layer) return std::vector{std::string(name)};
    std::vector<std::string> names;
    for (auto [each, end] = renumbered.equal_range(layer->number); each != end; ++each)
      names.push_back(fmt::format("{}{}{}{}", stack.prefix, stack.prefix.empty() ? "" : ".",
                                  each->second, layer->rest));
    return names;
  };
  follower.follow(catalog, new_names);

  NewPositions positions(catalog.size(), no_position);
  std::vector<Entry> entries;
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const std::vector<std::string> names = new_names(catalog[i].component(), catalog[i].name());
    names.empty() ? catalog.filtered_out.push_back(catalog[i])
                  : void(positions[i] = entries.size());
    for (const std::string& name : names) {
      Entry& entry = entries.emplace_back(catalog[i]);
      if (name != entry.name()) entry.rename(catalog.arena.keep(name));
    }
    check_tensor_count(catalog.path, entries.size());
  }
  catalog.entries = std::move(entries);
  return positions;
}

}  // namespace stfs
