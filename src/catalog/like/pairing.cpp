#include "catalog/like/pairing.h"

#include "base/text.h"
#include "catalog/config/vocabulary.h"
#include "catalog/name_matcher.h"
#include "distributed/names.h"

namespace stfs::like {
namespace {

using Kind = Origin::Kind;

constexpr size_t most_words_in_prefix = 4;
constexpr std::string_view experts_word = ".experts.";

// What an expert's three matrices are called, as most models and as Mixtral have them.
constexpr std::array<std::array<std::string_view, 3>, 2> expert_endings{
    {{".gate_proj.weight", ".up_proj.weight", ".down_proj.weight"},
     {".w1.weight", ".w3.weight", ".w2.weight"}}};

// An expert's own tensor, around its number: "mlp.experts.", 3, ".up_proj.weight".
struct ExpertName {
  std::string_view stem;
  uint64_t number;
  size_t matrix;  // Its place in a row of `expert_endings`.
};

std::optional<ExpertName> expert_name(std::string_view name) {
  const size_t at = name.rfind(experts_word);
  if (at == name.npos) return std::nullopt;
  const std::string_view stem = name.substr(0, at + experts_word.size());
  const std::optional<LayerName> expert = layer_in(stem.substr(0, stem.size() - 1), name);
  for (const auto& endings : expert_endings) {
    const size_t matrix =
        expert ? std::ranges::find(endings, expert->rest) - endings.begin() : endings.size();
    if (matrix < endings.size()) return ExpertName{stem, expert->number, matrix};
  }
  return std::nullopt;
}

// The base's tensors by name. A layer's experts count as the two tensors that they stack into.
class BaseNames {
 public:
  struct Slice {
    uint32_t tensor;
    uint32_t expert;
    Kind kind;
  };
  // One of the base's tensors, or else those that a stacked one gives.
  struct Target {
    std::optional<uint32_t> tensor;
    std::vector<Slice> slices;
    std::string name;
  };

  explicit BaseNames(const Catalog& base) {
    std::unordered_map<std::string, size_t> stacked;
    for (uint32_t i = 0; i < base.size(); ++i) {
      std::string name = unwrapped_name(base, base[i]);
      const std::optional<ExpertName> expert = expert_name(name);
      if (!expert) {
        add({i, {}, std::move(name)});
        continue;
      }
      const auto [place, is_new] = stacked.try_emplace(stacked_name(*expert), targets_.size());
      if (is_new) add({std::nullopt, {}, place->first});
      const Kind kind =
          std::array{Kind::expert_gate, Kind::expert_up, Kind::expert_down}[expert->matrix];
      targets_[place->second].slices.push_back({i, static_cast<uint32_t>(expert->number), kind});
    }
  }

  static std::string stacked_name(const ExpertName& expert) {
    return std::string(expert.stem).append(expert.matrix < 2 ? "gate_up_proj" : "down_proj");
  }

  // More than one means that the name is ambiguous.
  std::vector<const Target*> find(std::string name) const {
    std::vector<uint32_t> numbers = matcher_.find(name);
    // Here the base, too, may have the names of a running model.
    constexpr std::string_view stored = ".block_sparse_moe.";
    if (const size_t at = name.find(stored); numbers.empty() && at != name.npos)
      numbers = matcher_.find(name.replace(at, stored.size(), ".mlp."));
    std::vector<const Target*> found;
    found.reserve(numbers.size());
    for (const uint32_t number : numbers) found.push_back(&targets_[number]);
    return found;
  }

 private:
  void add(Target target) {
    matcher_.add(target.name, targets_.size());
    targets_.push_back(std::move(target));
  }

  NameMatcher matcher_;
  std::vector<Target> targets_;
};

// A tensor of the model, or the experts that would stack into one.
struct Unit {
  std::string name;
  std::optional<uint32_t> tensor;
  Experts experts;
};

class Pairer {
 public:
  Pairer(const Catalog& model, const Catalog& base) : model_(model), base_(base), names_(base) {
    std::unordered_map<std::string, size_t> stacked;
    for (uint32_t i = 0; i < model.size(); ++i) {
      std::string name = unwrapped_name(model, model[i]);
      const std::optional<ExpertName> expert = expert_name(name);
      if (expert) {
        const auto [place, is_new] =
            stacked.try_emplace(BaseNames::stacked_name(*expert), units_.size());
        if (is_new) units_.push_back({place->first});
        std::optional<uint32_t>& slot =
            units_[place->second].experts[expert->number][expert->matrix % 2];
        if (!slot) {
          slot = i;
          continue;
        }
      }
      units_.push_back({std::move(name), i});
    }
  }

  // Those under which a sample of the names is the base's. The empty one is always tried.
  std::vector<std::string_view> likely_prefixes() const {
    constexpr size_t samples = 16;
    std::map<std::string_view, std::vector<std::string_view>> below;
    for (const Unit& unit : units_) {
      const std::string_view name = unit.name;
      size_t end = name.find_first_of("./");
      for (size_t words = 0; words < most_words_in_prefix && end != name.npos; ++words) {
        below[name.substr(0, end + 1)].push_back(name.substr(end + 1));
        end = name.find_first_of("./", end + 1);
      }
    }
    std::vector<std::string_view> prefixes{""};
    for (const auto& [prefix, rests] : below) {
      for (size_t i = 0; i < rests.size(); i += rests.size() / samples + 1) {
        if (names_.find(std::string(rests[i])).empty()) continue;
        prefixes.push_back(prefix);
        break;
      }
    }
    constexpr size_t most_tried = 64;
    std::ranges::stable_sort(prefixes, std::greater(), [&](std::string_view each) {
      return each.empty() ? SIZE_MAX : below[each].size();
    });
    prefixes.resize(std::min(prefixes.size(), most_tried));
    return prefixes;
  }

  Pairing pair_under(std::string_view prefix) const {
    Pairing pairing{std::string(prefix), std::vector<Origin>(base_.size())};
    for (const Unit& unit : units_) {
      const bool is_under = unit.name.starts_with(prefix);
      const std::string rest = is_under ? unit.name.substr(prefix.size()) : "";
      const auto targets = is_under ? names_.find(rest) : std::vector<const BaseNames::Target*>();
      if (targets.empty()) {
        add_all(unit, is_under && !is_trainers_key(rest) ? pairing.left_over : pairing.outside);
        continue;
      }
      if (targets.size() > 1 && pairing.conflict.empty()) {
        pairing.conflict = fmt::format("{} could be the base's {} or {}", quote(unit.name),
                                       quote(targets[0]->name), quote(targets[1]->name));
      }
      const uint64_t before = pairing.found;
      assign(unit, *targets[0], pairing);
      if (targets[0]->name == rest) pairing.found_exactly += pairing.found - before;
    }
    return pairing;
  }

  // The first tensor of the base that the two take from different places.
  std::optional<uint32_t> disagreement(const Pairing& a, const Pairing& b) const {
    for (uint32_t i = 0; i < base_.size(); ++i) {
      if (a.origins[i].kind != Kind::missing && b.origins[i].kind != Kind::missing &&
          !first_of(a, a.origins[i]).is_identical_to(first_of(b, b.origins[i])))
        return i;
    }
    return std::nullopt;
  }

  const Entry& first_of(const Pairing& pairing, const Origin& origin) const {
    if (origin.kind < Kind::stacked_gate_up) return model_[origin.tensor];
    const auto& [gate, up] = pairing.experts[origin.tensor].begin()->second;
    return model_[gate.value_or(up.value_or(0))];
  }

 private:
  static void add_all(const Unit& unit, std::vector<uint32_t>& list) {
    if (unit.tensor) list.push_back(*unit.tensor);
    for (const auto& [number, matrices] : unit.experts) {
      for (const std::optional<uint32_t>& tensor : matrices) {
        if (tensor) list.push_back(*tensor);
      }
    }
  }

  void assign(const Unit& unit, const BaseNames::Target& target, Pairing& pairing) const {
    if (target.tensor && unit.tensor)
      return set(pairing, *target.tensor, {Kind::whole, *unit.tensor});
    if (target.tensor) {
      pairing.experts.push_back(unit.experts);
      const Kind kind =
          unit.name.ends_with("down_proj") ? Kind::stacked_down : Kind::stacked_gate_up;
      return set(pairing, *target.tensor,
                 {kind, static_cast<uint32_t>(pairing.experts.size() - 1)});
    }
    Unit unused{.experts = unit.experts};
    for (const auto& [tensor, expert, kind] : target.slices) {
      if (unit.tensor) {
        set(pairing, tensor, {kind, *unit.tensor, expert});
      } else if (const auto own = unused.experts.find(expert); own != unused.experts.end()) {
        if (const auto matrix = std::exchange(own->second[kind == Kind::expert_up], std::nullopt))
          set(pairing, tensor, {Kind::whole, *matrix});
      }
    }
    add_all(unused, pairing.left_over);
  }

  void set(Pairing& pairing, uint32_t tensor, const Origin& origin) const {
    Origin& slot = pairing.origins[tensor];
    if (slot.kind == Kind::missing) {
      slot = origin;
      ++pairing.found;
    } else if (pairing.conflict.empty() &&
               !first_of(pairing, slot).is_identical_to(first_of(pairing, origin))) {
      pairing.conflict = fmt::format(
          "both {} and {} could be the base's {}", quote(first_of(pairing, slot).name()),
          quote(first_of(pairing, origin).name()), quote(base_[tensor].name()));
    }
  }

  const Catalog& model_;
  const Catalog& base_;
  const BaseNames names_;
  std::vector<Unit> units_;
};

}  // namespace

std::string without_wrappers(std::string_view name) {
  if (name.find("module") == name.npos && name.find("_orig_mod") == name.npos)
    return std::string(name);
  std::string kept;
  const std::vector<std::string_view> words = split(name, '.');
  for (const std::string_view word : std::span(words).first(words.size() - 1)) {
    if (!is_one_of(word,
                   {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}))
      kept.append(word) += '.';
  }
  return kept.append(words.back());
}

std::string unwrapped_name(const Catalog& catalog, const Entry& entry) {
  const std::string& component = catalog.component_path(entry);
  if (catalog.components.size() == 1 || component.empty()) return without_wrappers(entry.name());
  return component + '/' + without_wrappers(entry.name());
}

Pairing pair_tensors(const Catalog& model, const Catalog& base,
                     FunctionRef<bool(uint32_t)> is_optional) {
  const Pairer pairer(model, base);
  std::vector<Pairing> tried;
  for (const std::string_view prefix : pairer.likely_prefixes())
    tried.push_back(pairer.pair_under(prefix));
  auto best = std::ranges::max_element(tried, {}, [](const Pairing& each) {
    return std::tuple(each.found, each.found_exactly, -std::ssize(each.prefix));
  });
  // A word such as `transformer.` belongs to the model, and so does a head that lies beside it.
  const std::string_view chosen = best->prefix;
  const size_t last_word =
      chosen.empty() ? 0 : chosen.substr(0, chosen.size() - 1).find_last_of("./") + 1;
  const auto parent = std::ranges::find(tried, chosen.substr(0, last_word), &Pairing::prefix);
  if (chosen.substr(last_word) != "model." && parent != tried.end() && parent->found == best->found)
    best = parent;

  const auto fits = [&](const Pairing& pairing) {
    for (uint32_t i = 0; i < base.size(); ++i) {
      if (pairing.origins[i].kind == Kind::missing && !is_optional(i)) return false;
    }
    return true;
  };
  for (const Pairing& other : tried) {
    const auto disputed =
        &other != &*best && fits(other) ? pairer.disagreement(*best, other) : std::nullopt;
    if (!disputed) continue;
    const std::string_view wanted = base[*disputed].name();
    const auto name_under = [&](const Pairing& each) {
      return pairer.first_of(each, each.origins[*disputed]).name();
    };
    // The matcher of names drops some leading words itself, which are then a part of the prefix.
    const auto prefix_of = [&](const Pairing& each) -> std::string_view {
      const std::string_view name = name_under(each);
      return name.ends_with(wanted) ? name.substr(0, name.size() - wanted.size()) : each.prefix;
    };
    best->conflict = fmt::format("the prefixes {} and {} both fit, and give {} as {} or as {}",
                                 quote(prefix_of(*best)), quote(prefix_of(other)), quote(wanted),
                                 quote(name_under(*best)), quote(name_under(other)));
    break;
  }
  return std::move(*best);
}

bool would_pair(const Catalog& model, const Catalog& base) {
  const Pairing pairing = pair_tensors(model, base, [](uint32_t) { return false; });
  return pairing.found == base.size() && pairing.conflict.empty() &&
         std::ranges::all_of(pairing.left_over, [&](uint32_t i) {
           return is_head_name(model[i].name()) || is_token_embedding(model[i]);
         });
}

}  // namespace stfs::like
