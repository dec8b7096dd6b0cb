#include "catalog/like/plain_options.h"

#include <fmt/format.h>

#include <unordered_set>

#include "base/text.h"

namespace stfs::like {
namespace {

// The numbers of a name become stars; but with `has_expert`, the last becomes #.
std::string template_of(std::string_view name, bool has_expert = false) {
  std::string pattern;
  size_t last = pattern.npos;
  for (const std::string_view word : split(name, '.')) {
    const bool is_number = !word.empty() && std::ranges::all_of(word, is_digit);
    if (is_number) last = pattern.size();
    pattern.append(is_number ? "*" : word) += '.';
  }
  pattern.pop_back();
  if (has_expert && last != pattern.npos) pattern[last] = '#';
  return pattern;
}

// `steps` follow each part; a fused gate and up also gets `half`, with 0 or 1 in place of its %.
std::string define_rule(const Catalog& model, const Catalog& base, const Pairing& pairing,
                        uint32_t tensor, std::string_view steps, std::string half) {
  const Origin& origin = pairing.origins[tensor];
  if (origin.kind >= Origin::Kind::stacked_gate_up) {
    std::vector<std::string> parts;
    for (const std::optional<uint32_t>& matrix : pairing.experts[origin.tensor].begin()->second) {
      if (matrix) parts.push_back(template_of(model[*matrix].name(), true));
    }
    return fmt::format("define={}={}", template_of(base[tensor].name()), fmt::join(parts, "|"));
  }
  half[half.find('%')] = origin.kind == Origin::Kind::expert_up ? '1' : '0';
  return fmt::format("define={}={}[#]{}{}", template_of(base[tensor].name(), true),
                     template_of(model[origin.tensor].name()), steps,
                     origin.kind == Origin::Kind::expert_down ? "" : half);
}

class OptionList {
 public:
  void add(std::string option) {
    if (seen_.insert(option).second) options.push_back(std::move(option));
  }

  std::vector<std::string> options;

 private:
  std::unordered_set<std::string> seen_;
};

// The shortest start of each dropped name that no shown name has.
void add_exclusions(const Catalog& model, std::span<const uint32_t> dropped, OptionList& list) {
  if (dropped.empty()) return;
  std::vector<bool> is_dropped(model.size());
  for (const uint32_t i : dropped) is_dropped[i] = true;
  std::set<std::string> shown;
  for (uint32_t i = 0; i < model.size(); ++i) {
    if (!is_dropped[i]) shown.insert(model.full_name(model[i]));
  }
  for (const uint32_t i : dropped) {
    const std::string name = model.full_name(model[i]);
    size_t end = name.find('.');
    for (; end != name.npos; end = name.find('.', end + 1)) {
      const auto next = shown.lower_bound(name.substr(0, end + 1));
      if (next == shown.end() || !next->starts_with(name.substr(0, end + 1))) break;
    }
    list.add("exclude=" + (end == name.npos ? name : name.substr(0, end + 1) + '*'));
  }
}

}  // namespace

std::string in_every_layer(std::string_view name) {
  return template_of(name);
}

std::vector<std::string> plain_options(const Catalog& model, const Catalog& base,
                                       const Pairing& pairing, std::span<const uint32_t> dropped) {
  OptionList list;
  add_exclusions(model, dropped, list);
  OptionList renames;
  OptionList definitions;
  std::set<std::string_view> prefixes;
  std::set<Dtype> dtypes;
  for (uint32_t i = 0; i < base.size(); ++i) {
    const Origin& origin = pairing.origins[i];
    if (is_conversion_target(base[i].dtype())) dtypes.insert(base[i].dtype());
    if (origin.kind == Origin::Kind::missing || origin.expert > 0) continue;
    if (origin.kind != Origin::Kind::whole) {
      definitions.add(define_rule(model, base, pairing, i, "", "[%of2]"));
      continue;
    }
    const std::string_view from = model[origin.tensor].name();
    const std::string_view to = base[i].name();
    prefixes.insert(from.ends_with(to) ? from.substr(0, from.size() - to.size()) : from);
    if (from != to) renames.add(fmt::format("rename={}:{}", template_of(from), template_of(to)));
  }
  if (prefixes.size() == 1 && prefixes.begin()->ends_with('.') && definitions.options.empty())
    renames.options = {fmt::format("strip={}", *prefixes.begin())};
  for (const OptionList* each : {&renames, &definitions}) {
    for (const std::string& option : each->options) list.add(option);
  }
  const auto word_for = [](Dtype dtype) { return lower_case(code_of(dtype)); };
  for (uint32_t i = 0; dtypes.size() > 1 && i < base.size(); ++i) {
    if (pairing.origins[i].kind != Origin::Kind::missing && is_conversion_target(base[i].dtype()))
      list.add(fmt::format("view={}:.{}", template_of(base.full_name(base[i])),
                           word_for(base[i].dtype())));
  }
  if (dtypes.size() == 1) list.add("dtype=" + word_for(*dtypes.begin()));
  return std::move(list.options);
}

std::string rules_for_transposed_experts(const Catalog& model, const Catalog& base,
                                         const Pairing& pairing, uint32_t tensor) {
  const Origin& origin = pairing.origins[tensor];
  const std::string name = template_of(base[tensor].name());
  if (origin.kind == Origin::Kind::whole)
    return shell_word(fmt::format("define={}={}[#].T", template_of(model[origin.tensor].name()),
                                  template_of(model[origin.tensor].name())));
  if (origin.kind >= Origin::Kind::stacked_gate_up) {
    return fmt::format("{} without like=, and then {} on its export",
                       shell_word(define_rule(model, base, pairing, tensor, "", "")),
                       shell_word(fmt::format("define={}={}[#].T", name, name)));
  }
  OptionList halves;
  OptionList alternating;
  for (uint32_t i = 0; i < base.size(); ++i) {
    const Origin& each = pairing.origins[i];
    if (each.kind <= Origin::Kind::whole || each.kind >= Origin::Kind::stacked_gate_up ||
        each.expert > 0)
      continue;
    halves.add(shell_word(define_rule(model, base, pairing, i, ".T", "[%of2]")));
    if (each.kind != Origin::Kind::expert_down)
      alternating.add(shell_word(define_rule(model, base, pairing, i, ".T", "[%::2]")));
  }
  return fmt::format("-o {}; or, if the rows of gate and up alternate, for those -o {}",
                     fmt::join(halves.options, " -o "), fmt::join(alternating.options, " -o "));
}

}  // namespace stfs::like
