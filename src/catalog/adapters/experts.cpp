// With target_parameters, one pair serves all E experts of a layer: `down` is [E·r, in], and `up`
// is [out, E·r]. Expert e has r rows of `down` in a row, but every Eth column of `up`.
#include "base/text.h"
#include "catalog/adapters/changes.h"

namespace stfs::adapters {
namespace {

constexpr std::string_view gate_up_name = "gate_up_proj";
constexpr std::string_view down_name = "down_proj";

// The keys do not name the parameter. With both adapted, the first one's wrapper is the inner.
std::string_view parameter_of(const Adapter& adapter, const Module& module) {
  const std::vector<std::string_view> names = module.settings->parameters_of(module.name);
  const bool has_gate_up = std::ranges::count(names, gate_up_name) > 0;
  const size_t known = (has_gate_up ? 1 : 0) + std::ranges::count(names, down_name);
  if (names.size() != known || module.wrappers >= known)
    adapter.refuse(module.name, "target_parameters does not tell which parameter its pair is for");
  return has_gate_up && module.wrappers + 1 == known ? gate_up_name : down_name;
}

// Where a base has one parameter of all experts.
struct Stack {
  Shape shape;  // [E, rows, columns]; empty if a filter left nothing that shows it.
  // One stacked tensor; or each expert's matrix, or its two halves, in order.
  std::vector<Target> targets;
  bool is_one_tensor = false;
};

Stack find_stack(const Changes& changes, const Module& module, std::string_view parameter) {
  const BaseModel& base = changes.base;
  const auto find = [&](const std::string& name) {
    return base.find(changes.adapter, *module.prefix, fmt::format("{}.{}", module.name, name));
  };
  if (const std::optional<Target> whole = find(std::string(parameter)))
    return {changes.shape_of(*whole), {*whole}, true};

  const bool is_mixtral = find("0.w2.weight").has_value();
  std::vector<std::string_view> pieces{is_mixtral ? "w2" : "down_proj"};
  if (parameter == gate_up_name)
    pieces = {is_mixtral ? "w1" : "gate_proj", is_mixtral ? "w3" : "up_proj"};
  Stack stack;
  uint64_t experts = 0;
  for (; experts == 0 || find(fmt::format("{}.{}.weight", experts, pieces[0])); ++experts) {
    for (const std::string_view piece : pieces) {
      stack.targets.push_back(base.require(
          changes.adapter, module, fmt::format("{}.{}.{}.weight", module.name, experts, piece)));
    }
  }
  if (const Shape first = changes.shape_of(stack.targets[0]); first.size() == 2)
    stack.shape = {experts, first[0] * pieces.size(), first[1]};
  return stack;
}

// Whether an expert's product is added transposed. Nothing if both ways fit.
std::optional<bool> orientation_of(const Changes& changes, const Module& module,
                                   const Stack& stack) {
  const std::span<const uint64_t> down = module[Slot::down]->shape();
  const std::span<const uint64_t> up = module[Slot::up]->shape();
  const Shape& shape = stack.shape;
  if (shape.size() != 3 || down.size() != 2 || up.size() != 2 || down[0] != up[1] ||
      shape[0] == 0 || down[0] % shape[0] != 0) {
    changes.refuse_shapes(module, stack.targets[0]);
  }
  const bool fits = shape[1] == up[0] && shape[2] == down[1];
  const bool fits_transposed = shape[2] == up[0] && shape[1] == down[1];
  if (!fits && !fits_transposed) changes.refuse_shapes(module, stack.targets[0]);
  return fits && fits_transposed ? std::nullopt : std::optional(fits_transposed);
}

const Module* sibling_of(const Adapter& adapter, const Module& module) {
  const auto found = std::ranges::find_if(adapter.modules, [&](const Module& other) {
    return other.name == module.name && other.wrappers != module.wrappers &&
           is_for_stacked_experts(other);
  });
  return found != adapter.modules.end() ? &*found : nullptr;
}

// Makes a matrix's axis of E·r positions into an axis of experts, which comes first, and one of r.
Tensor split_by_expert(const Entry& factor, size_t axis, uint64_t experts, bool is_interleaved) {
  Tensor tensor = factor.tensor();
  std::vector<Axis> axes(tensor.layout.axes().begin(), tensor.layout.axes().end());
  const Run all = axes[axis].run(0);
  const uint64_t rank = all.count / experts;
  axes[axis] =
      Axis({all.start, rank, all.step * static_cast<int64_t>(is_interleaved ? experts : 1)});
  axes.emplace(axes.begin(),
               Run{0, experts, all.step * static_cast<int64_t>(is_interleaved ? 1 : rank)});
  tensor.layout = Layout(tensor.layout.offset(), std::move(axes));
  return tensor;
}

}  // namespace

bool is_for_stacked_experts(const Module& module) {
  return module[Slot::down] != nullptr && after_last('.', module.name) == "experts" &&
         !module.settings->parameters_of(module.name).empty();
}

void fit_experts(Changes& changes, const Module& module) {
  const Adapter& adapter = changes.adapter;
  if (std::ranges::count(module.slots, nullptr) != slot_count - 2)
    adapter.refuse(module.name, "stacked experts take a pair and nothing else");
  const std::string_view parameter = parameter_of(adapter, module);
  const std::string name = fmt::format("{}.{}", module.name, parameter);
  const Module* sibling = sibling_of(adapter, module);
  if (sibling == nullptr && module.settings->parameters_of(module.name).size() > 1)
    adapter.refuse(module.name, "target_parameters names two parameters, but it has one pair");
  const Stack stack = find_stack(changes, module, parameter);
  const auto takes_sums = [&](Target target) { return changes.takes_sums(target); };
  if (std::ranges::count_if(stack.targets, takes_sums) == 0) return;

  std::optional<bool> transposes = orientation_of(changes, module, stack);
  if (!transposes && sibling != nullptr) {
    transposes = orientation_of(changes, *sibling,
                                find_stack(changes, *sibling, parameter_of(adapter, *sibling)));
  }
  if (!transposes) {
    adapter.refuse(name,
                   "it is square, and no other parameter shows which way round its delta "
                   "goes, which differs between models and between versions of PEFT");
  }
  const uint64_t experts = stack.shape[0];
  const uint64_t rank = module[Slot::down]->shape()[0] / experts;
  // The shapes alone would also fit a base with another number of experts.
  const double expected = module.settings->rank.of(name).value_or(static_cast<double>(rank));
  if (rank == 0 || expected != static_cast<double>(rank)) {
    adapter.refuse(name, fmt::format("its {} rows are not {} for each of the base's {}",
                                     rank * experts, expected, plural(experts, "expert")));
  }

  Product all{split_by_expert(*module[Slot::up], 1, experts, true),
              split_by_expert(*module[Slot::down], 0, experts, false),
              module.settings->scale_of(name, rank), true};
  if (*transposes) {
    std::swap(all.left, all.right);
    all.left.layout.swap_last_axes();
    all.right.layout.swap_last_axes();
  }
  if (stack.is_one_tensor) return changes.set_product(stack.targets[0], module, std::move(all));
  const size_t pieces = stack.targets.size() / experts;
  const uint64_t rows = stack.shape[1] / pieces;
  for (size_t i = 0; i < stack.targets.size(); ++i) {
    if (!takes_sums(stack.targets[i])) continue;
    if (changes.shape_of(stack.targets[i]) != Shape{rows, stack.shape[2]})
      changes.refuse_shapes(module, stack.targets[i]);
    Product one{all.left, all.right, all.scale};
    one.left.layout.pick(0, i / pieces);
    one.left.layout.select(0, std::array{Run{static_cast<int64_t>(i % pieces * rows), rows}});
    one.right.layout.pick(0, i / pieces);
    changes.set_product(stack.targets[i], module, std::move(one));
  }
}

}  // namespace stfs::adapters
