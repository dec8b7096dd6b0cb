// define=NAME=PARTS
#include <unordered_map>

#include "base/limits.h"
#include "base/spelling.h"
#include "base/text.h"
#include "catalog/edits.h"
#include "catalog/edits/name_pattern.h"
#include "catalog/edits/position_lists.h"
#include "catalog/edits/unrounded.h"
#include "catalog/quantised/dequantise.h"
#include "view/splice.h"

namespace stfs {
namespace {

constexpr auto with_hash = NamePattern::Hash::is_number;

// What the rules make, and of what.
struct Definitions {
  struct Made {
    Entry entry;
    uint32_t place;  // That of its first part.
  };

  std::vector<Made> made;
  std::map<uint32_t, std::vector<Picked>> uses;  // By the position of each tensor that is a part.
};

// Applies one rule to the tensors as they were before any.
class RuleApplier {
 public:
  RuleApplier(Catalog& catalog, const DefineRule& rule, ListReader& lists, Definitions& result)
      : catalog_(catalog),
        rule_(rule),
        name_(rule.name, with_hash),
        lists_(lists),
        result_(result) {}

  void run() {
    for (const std::string& text : rule_.parts) parts_.push_back(read_part(text));
    const size_t stars = std::ranges::max(parts_, {}, [](const Part& p) {
                           return p.pattern.star_count();
                         }).pattern.star_count();
    std::map<Binding, size_t> seen;
    std::vector<Binding> bindings;
    for (const Part& part : parts_) {
      for (const Binding& binding :
           part.pattern.star_count() == stars ? part.bindings : std::vector<Binding>()) {
        if (seen.emplace(binding, seen.size()).second) bindings.push_back(binding);
      }
    }
    for (const Binding& binding : bindings) define(binding);
  }

 private:
  // A component, and the texts of the stars.
  using Binding = std::pair<uint16_t, std::vector<std::string_view>>;

  struct Part {
    NamePattern pattern;
    std::string_view steps;
    std::vector<Binding> bindings;                            // In the order of the tensors.
    std::map<Binding, std::map<uint64_t, uint32_t>> tensors;  // By number; 0 if the name has none.

    bool has_numbered_index() const { return steps.find('#') != steps.npos; }
  };

  // As in a mount, the longest name wins: `x.amax` may be a tensor, or a step of `x`.
  Part read_part(std::string_view text) const {
    size_t shortest = text.size();
    for (size_t end = text.size(); end > 0; --end) {
      if (end < text.size() && ((text[end] != '.' && text[end] != '[') ||
                                !is_view_suffix(with_number(text.substr(end), 0))))
        continue;
      Part part{NamePattern(text.substr(0, end), with_hash), text.substr(end)};
      shortest = end;
      for (uint32_t i = 0; i < catalog_.size(); ++i) {
        std::optional<NamePattern::Match> match = part.pattern.match(catalog_[i].name());
        if (!match) continue;
        const auto [place, is_new] =
            part.tensors.try_emplace(Binding(catalog_[i].component(), std::move(match->stars)));
        if (is_new) part.bindings.push_back(place->first);
        place->second.emplace(match->number.value_or(0), i);
      }
      if (!part.bindings.empty()) return part;
    }
    std::string typed = with_number(text.substr(0, std::min(shortest, text.find('['))), 0);
    NearestNames nearest(typed);
    for (const Entry& entry : catalog_.entries) nearest.offer(std::string(entry.name()));
    if (const size_t index = text.find('['); index < shortest) steps_of(text.substr(index), 0);
    refuse(fmt::format(
        "the part {} matches no tensor; it must match a whole name, without its component{}",
        quote(text), nearest.suggestion()));
  }

  std::vector<Step> steps_of(std::string_view text, uint64_t number) const {
    ViewSpec spec;
    try {
      spec = parse_view(with_number(text, number));
    } catch (const Error& error) {
      refuse(error.what());
    }
    if (spec.format != Format::raw || spec.has<BigEndian>())
      refuse("a part takes steps such as [:64], .T and .f32, but no format and no .be");
    return std::move(spec.steps);
  }

  const std::map<uint64_t, uint32_t>& tensors_of(const Part& part, Binding binding) const {
    const NamePattern::Match match{binding.second};
    binding.second.resize(part.pattern.star_count());
    const auto found = part.tensors.find(binding);
    if (found != part.tensors.end()) return found->second;
    refuse(fmt::format("{} would need {}, which is not there", quote(name_.fill_in(match)),
                       quote(part.pattern.fill_in(match))));
  }

  // How many values `#` takes in one part. Nothing if it has none.
  std::optional<uint64_t> count_in(const Part& part, const Binding& binding) const {
    const std::map<uint64_t, uint32_t>& tensors = tensors_of(part, binding);
    if (part.pattern.has_number()) {
      for (uint64_t number = 0; number < tensors.size(); ++number) {
        if (tensors.contains(number)) continue;
        refuse(fmt::format("there is a gap in the numbers, where {} is missing",
                           quote(part.pattern.fill_in({binding.second, number}))));
      }
      return tensors.size();
    }
    if (!part.has_numbered_index()) return std::nullopt;
    const Entry& entry = catalog_[tensors.begin()->second];
    const Shape shape(entry.shape().begin(), entry.shape().end());
    const auto is_inside = [&](uint64_t number) {
      try {
        const Picked picked(shape, steps_of(part.steps, number), &lists_);
        return true;
      } catch (const Error& error) {
        return error.code() != ERANGE;  // Any other fault is reported when the part is made.
      }
    };
    uint64_t end = shape.empty() ? 0 : std::ranges::max(shape);
    view_of(entry, steps_of(part.steps, 0));
    if (is_inside(end))
      refuse("in an index, # must pick one position or part, as in [#] or [#of4]");
    for (uint64_t inside = 0; inside + 1 < end;) {
      const uint64_t middle = inside + (end - inside) / 2;
      (is_inside(middle) ? inside : end) = middle;
    }
    return end;
  }

  void define(const Binding& binding) {
    std::optional<uint64_t> count;
    for (const Part& part : parts_) {
      const std::optional<uint64_t> own = count_in(part, binding);
      if (own && count && own != count) {
        refuse(fmt::format("# takes {} in one part, but {} in {}", plural(*count, "value"), *own,
                           quote(part.pattern.fill_in({binding.second}))));
      }
      if (own) count = own;
    }
    if (name_.has_number() && !count) refuse("NAME has a #, but no part has one");
    check_tensor_count(catalog_.path, piece_count_ += count.value_or(1) * parts_.size());
    std::vector<Unrounded> layers;
    for (uint64_t number = 0; number < count.value_or(1); ++number) {
      std::vector<Unrounded> views;
      for (const Part& part : parts_) views.push_back(use(part, binding, number));
      layers.push_back(joined(concatenate, std::move(views)));
      if (name_.has_number() || !count) add({binding.second, number}, std::move(layers.back()));
    }
    if (count && !name_.has_number()) add({binding.second}, joined(stack, std::move(layers)));
  }

  Unrounded use(const Part& part, const Binding& binding, uint64_t number) {
    const uint32_t position = tensors_of(part, binding).at(part.pattern.has_number() ? number : 0);
    const Entry& entry = catalog_[position];
    const std::vector<Step> steps = steps_of(part.steps, number);
    Unrounded view = view_of(entry, steps);
    result_.uses[position].emplace_back(Shape(entry.shape().begin(), entry.shape().end()), steps,
                                        &lists_);
    return view;
  }

  Unrounded view_of(const Entry& entry, std::span<const Step> steps) const {
    try {
      return {entry, steps, &lists_};
    } catch (const Error& error) {
      refuse(fmt::format("the steps do not fit {}, which is {} {}: {}",
                         quote(catalog_.full_name(entry)), code_of(entry.dtype()),
                         bracketed(entry.shape()), error.what()));
    }
  }

  Unrounded joined(Unrounded (*join)(std::vector<Unrounded>), std::vector<Unrounded> parts) const {
    try {
      return join(std::move(parts));
    } catch (const Error& error) {
      refuse(error.what());
    }
  }

  void add(const NamePattern::Match& match, Unrounded value) {
    Entry entry = *value.origin;
    const auto place = static_cast<uint32_t>(value.origin - catalog_.entries.data());
    entry.rename(catalog_.arena.keep(name_.fill_in(match)));
    std::move(value).show_in(catalog_, entry);
    result_.made.push_back({entry, place});
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail(EINVAL, "{}: define={}: {}", catalog_.path, rule_.text, reason);
  }

  Catalog& catalog_;
  const DefineRule& rule_;
  const NamePattern name_;
  ListReader& lists_;
  Definitions& result_;
  std::vector<Part> parts_;
  uint64_t piece_count_ = 0;
};

void report_on_parts(Catalog& catalog, const Definitions& definitions) {
  Findings findings(catalog.findings, false);
  bool has_moved_codes = false;
  for (const auto& [position, picks] : definitions.uses) {
    const Entry& entry = catalog[position];
    if (entry.role() != Role::none && !std::exchange(has_moved_codes, true)) {
      findings.note_inconsistency(
          "{}: define= takes {}, which belongs to a quantised weight, so an export would be "
          "inconsistent{}",
          catalog.path, quote(catalog.full_name(entry)), dequantise_advice(catalog));
    }
    if (cover(Shape(entry.shape().begin(), entry.shape().end()), picks)) continue;
    findings.warn("{}: define= uses only a part of {}, which is {}; the rest is dropped",
                  catalog.path, quote(catalog.full_name(entry)), bracketed(entry.shape()));
    catalog.replaced.push_back(entry);
  }
}

}  // namespace

NewPositions apply_definitions(Catalog& catalog, std::span<const DefineRule> rules) {
  Definitions definitions;
  PositionLists lists(*catalog.options.opener);
  for (const DefineRule& rule : rules) RuleApplier(catalog, rule, lists, definitions).run();
  report_on_parts(catalog, definitions);

  std::ranges::stable_sort(definitions.made, {}, &Definitions::Made::place);
  NewPositions positions(catalog.size(), no_position);
  std::vector<Entry> entries;
  auto next = definitions.made.begin();
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    for (; next != definitions.made.end() && next->place == i; ++next)
      entries.push_back(next->entry);
    if (definitions.uses.contains(i)) continue;
    positions[i] = entries.size();
    entries.push_back(catalog[i]);
  }
  check_tensor_count(catalog.path, entries.size());
  catalog.entries = std::move(entries);
  if (const auto clash = find_clash(catalog)) {
    fail(EINVAL,
         "{}: define= would give two tensors the name {}; NAME needs the * and # that tell its "
         "tensors apart, and a name that no other tensor keeps",
         catalog.path, quote(catalog.full_name(catalog[clash->first])));
  }
  return positions;
}

}  // namespace stfs
