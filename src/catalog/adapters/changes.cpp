#include "catalog/adapters/changes.h"

#include <cmath>

#include "base/text.h"
#include "catalog/edits/sums.h"
#include "view/tensor_content.h"

namespace stfs::adapters {
namespace {

Tensor transposed(Tensor tensor) {
  tensor.layout.reverse_axes();
  return tensor;
}

// A convolution of 1x1 and a linear layer are the same matrix.
Shape without_last_ones(Shape shape) {
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  return shape;
}

Tensor without_last_ones(Tensor tensor) {
  const size_t rank = without_last_ones(tensor.layout.shape()).size();
  while (tensor.layout.rank() > rank) tensor.layout.pick(rank, 0);
  return tensor;
}

bool is_vocabulary(const BaseModel& base, Target target) {
  const Part& part = base.part_of(target);
  return target == part.head || std::ranges::count(part.embeddings, target) > 0;
}

// A saved module may be a new head. It is not if it lies in a layer, or if the base has its like
// under a name that we cannot match: adding it would then leave the real one unchanged.
Target find_or_add(Changes& changes, const WholeTensor& whole) {
  BaseModel& base = changes.base;
  if (const std::optional<Target> found = base.find(changes.adapter, *whole.prefix, whole.name))
    return *found;
  const std::string_view saved = whole.settings->saved_part_of(whole.name);
  const Catalog& catalog = base.catalog();
  const auto is_alike = [&](const Entry& entry) { return ends_at_a_dot(entry.name(), saved); };
  if (saved.empty() || !catalog.component_path(catalog[0]).empty() ||
      is_inside_a_layer(whole.name.substr(0, whole.name.size() - saved.size())) ||
      std::ranges::any_of(catalog.entries, is_alike)) {
    return base.require(changes.adapter, whole, whole.name);
  }
  const Part& part = base.part_of(0);
  if (part.head && !base.is_stored(*part.head) && whole.entry->shape().size() == 2 &&
      is_one_of(after_last('.', module_of(whole.name)), {"decoder", "vocab_projector", "output"})) {
    changes.adapter.refuse(
        whole.name,
        "it is a tied head, and a model of this kind does not load the same without the tie");
  }
  return base.add(*whole.entry, whole.name, catalog[0]);
}

void fit_whole(Changes& changes, const WholeTensor& whole) {
  const BaseModel& base = changes.base;
  const Adapter& adapter = changes.adapter;
  const bool is_saved = whole.settings->saves(whole.name);
  if (!is_saved && whole.wrappers == 0 &&
      !is_one_of(after_last('.', whole.name), {"weight", "bias"}) &&
      !base.find(adapter, *whole.prefix, whole.name)) {
    adapter.refuse(whole.entry->name(), "it is no key of a LoRA adapter that we know");
  }
  const Target target = find_or_add(changes, whole);
  const Entry& old = base[target];
  if (!base.is_kept(target) && !is_vocabulary(base, target)) return;
  if (base.is_kept(target)) refuse_summing_codes(base.catalog(), old, "lora");
  const std::span<const uint64_t> shape = whole.entry->shape();
  const bool may_grow =
      is_vocabulary(base, target) ||
      (!is_inside_a_layer(old.name()) && (is_saved || module_of(old.name()).ends_with("lm_head")));
  const size_t free_axes = may_grow && !shape.empty() && !old.shape().empty() ? 1 : 0;
  const auto is_float = [](const Entry& entry) {
    return kind_of(entry.dtype()) == DtypeKind::floating;
  };
  if (!std::ranges::equal(shape.subspan(free_axes), old.shape().subspan(free_axes)) ||
      is_float(*whole.entry) != is_float(old) || (whole.entry->count() == 0 && old.count() > 0)) {
    adapter.refuse(
        whole.name,
        fmt::format("it is {} {}, but {} is {} {}", code_of(whole.entry->dtype()), bracketed(shape),
                    quote(base.name_of(target)), code_of(old.dtype()), bracketed(old.shape())));
  }
  const WholeTensor*& place = changes.by_target[target].whole;
  if (place != nullptr && !have_same_values(place->entry->tensor(), whole.entry->tensor())) {
    adapter.refuse(whole.entry->name(), fmt::format("{} replaces the same tensor differently",
                                                    quote(place->entry->name())));
  }
  if (place == nullptr || whole.wrappers == 0) place = &whole;
}

// A pair of target_parameters takes the weight as it is stored, whatever its layer's class.
bool is_for_a_parameter(const Module& module) {
  return std::ranges::count(module.settings->parameters_of(module.name), "weight") > 0;
}

bool has_conv1d(const ConfigSection& section) {
  return is_one_of(section.node["model_type"].string(), {"gpt2", "openai-gpt", "imagegpt"});
}

double scale_of_pair(const Changes& changes, const Module& module, uint64_t rank) {
  if (module[Slot::alpha] == nullptr) {
    return module.settings->scale_of(
        is_for_a_parameter(module) ? module.name + ".weight" : module.name, rank);
  }
  Tensor tensor = module[Slot::alpha]->tensor();
  tensor.convert_to(Dtype::f64);
  double alpha = 0;
  TensorContent(std::move(tensor)).read(0, std::as_writable_bytes(std::span(&alpha, 1)));
  if (!std::isfinite(alpha)) changes.adapter.refuse(module.name, "its alpha is not finite");
  return alpha / static_cast<double>(rank);
}

// For a square matrix, whose shape does not show that it is stored as [in, out]. PEFT goes by the
// layer's class, and may save the flag wrongly.
bool is_conv1d(const Changes& changes, const Module& module, Target target) {
  const BaseModel& base = changes.base;
  const std::string_view word = after_last('.', module.name);
  if (is_one_of(word, {"lm_head", "score", "classifier"}) || is_for_a_parameter(module))
    return false;
  const std::vector<ConfigSection> sections = sections_of(base.part_of(target).config());
  if (has_conv1d(sections.front())) return true;
  // In a model of several parts, PEFT sets the flag if any one of them needs it.
  if (std::ranges::any_of(sections, has_conv1d)) return is_one_of(word, {"c_proj", "q_attn"});
  if (is_one_of(word, {"c_proj", "q_attn"})) {
    const std::optional<Target> fused = base.find(
        changes.adapter, *module.prefix, fmt::format("{}.c_attn.weight", module_of(module.name)));
    if (fused && base[*fused].shape().size() == 2)
      return base[*fused].shape()[1] > base[*fused].shape()[0];
  }
  return module.settings->is_fan_in_fan_out;
}

bool is_mlx_embedding(const Changes& changes, const Module& module, Target target) {
  return module.form == PairForm::mlx &&
         std::ranges::count(changes.base.part_of(target).embeddings, target) > 0;
}

// The head of such an embedding may be tied to it, under a name that we do not know.
void refuse_unknown_tie(const Changes& changes, Target target) {
  const Part& part = changes.base.part_of(target);
  const Entry& entry = changes.base[target];
  const json::Node decoder = part.config()["decoder"];
  const bool is_of_decoder = decoder.is_object() && entry.name().starts_with("decoder.");
  const json::Node config = is_of_decoder ? decoder : part.config();
  if (tie_flag_of(config) == false || (!is_of_decoder && !part.embeddings.empty()) ||
      std::cmp_not_equal(entry.shape()[0], config["vocab_size"].integer().value_or(-1)) ||
      (!is_of_decoder && !was_trained_with_head(changes.adapter, part)))
    return;
  changes.adapter.refuse(changes.base.name_of(target),
                         "a head may be tied to it, and we do not know how to untie them");
}

// mlx-lm keeps the experts of a layer in one stack, and a pair for each of them likewise.
void fit_mlx_stack(Changes& changes, const Module& module, Target target) {
  const Shape shape = changes.shape_of(target);
  const uint64_t rank = module[Slot::down]->shape()[1];
  if (shape.size() != 3 || module[Slot::magnitudes] != nullptr ||
      !std::ranges::equal(module[Slot::down]->shape(), Shape{shape[0], rank, shape[2]}) ||
      !std::ranges::equal(module[Slot::up]->shape(), Shape{shape[0], shape[1], rank})) {
    changes.refuse_shapes(module, target);
  }
  changes.set_product(target, module,
                      {module[Slot::up]->tensor(), module[Slot::down]->tensor(),
                       scale_of_pair(changes, module, rank), true});
}

void fit_pair(Changes& changes, const Module& module, Target target) {
  Tensor down = without_last_ones(module[Slot::down]->tensor());
  Tensor up = without_last_ones(module[Slot::up]->tensor());
  if (module.form == PairForm::mlx) {
    if (module[Slot::down]->shape().size() == 3) return fit_mlx_stack(changes, module, target);
    down = transposed(std::move(down));
    up = transposed(std::move(up));
  }
  Shape delta = down.layout.shape();
  const Shape up_shape = up.layout.shape();
  if (delta.size() < 2 || up_shape.size() != 2 || up_shape[1] != delta[0])
    changes.refuse_shapes(module, target);
  const uint64_t rank = std::exchange(delta[0], up_shape[0]);

  const Shape shape = without_last_ones(changes.shape_of(target));
  const bool is_embedding =
      module.form == PairForm::embedding || is_mlx_embedding(changes, module, target);
  const bool fits = shape == delta && !is_embedding;
  const bool fits_transposed =
      changes.shape_of(target).size() == 2 && shape == Shape(delta.rbegin(), delta.rend());
  if (!fits && !fits_transposed) changes.refuse_shapes(module, target);
  const bool transposes = fits_transposed && (!fits || is_conv1d(changes, module, target));
  if (is_embedding) refuse_unknown_tie(changes, target);
  const double scale = scale_of_pair(changes, module, rank);
  changes.set_product(
      target, module,
      transposes ? Product{transposed(down), transposed(up), scale} : Product{up, down, scale});

  if (const Entry* magnitudes = module[Slot::magnitudes]) {
    const bool by_columns = transposes && !is_mlx_embedding(changes, module, target);
    if (magnitudes->count() != shape[by_columns ? 1 : 0]) {
      changes.adapter.refuse(module.name,
                             fmt::format("it has {} magnitudes for {} outputs", magnitudes->count(),
                                         shape[by_columns ? 1 : 0]));
    }
    changes.by_target[target].magnitudes = {magnitudes->tensor(), by_columns};
  }
}

void fit_addend(Changes& changes, const Module& module, Slot slot, const char* parameter,
                double scale) {
  const Entry* addend = module[slot];
  if (addend == nullptr) return;
  const Target target = changes.base.require(changes.adapter, module, module.name + parameter);
  if (!changes.takes_sums(target)) return;
  if (!std::ranges::equal(addend->shape(), changes.shape_of(target))) {
    changes.adapter.refuse(
        addend->name(),
        fmt::format("it is {}, but {} is {}", bracketed(addend->shape()),
                    quote(changes.base.name_of(target)), bracketed(changes.shape_of(target))));
  }
  changes.by_target[target].addends.push_back({addend->tensor(), changes.adapter.strength * scale});
}

void fit_tokens(Changes& changes, const Module& module, Target target) {
  const Entry& rows = *module[Slot::tokens];
  const Shape shape = changes.shape_of(target);
  const Part& part = changes.base.part_of(target);
  json::Node indices = module.settings->token_indices_of(module.name);
  // A tied head repeats its embedding's rows, without being named.
  for (const Module& other : changes.adapter.modules) {
    if (indices.exists() || target != part.head || other[Slot::tokens] == nullptr) continue;
    if (have_same_values(other[Slot::tokens]->tensor(), rows.tensor()))
      indices = module.settings->token_indices_of(other.name);
  }
  const std::vector<json::Node> items = indices.items();
  if (shape.size() != 2 || !std::ranges::equal(rows.shape(), Shape{items.size(), shape[1]})) {
    changes.adapter.refuse(
        module.name,
        fmt::format("its tokens are {}, but trainable_token_indices names {} of {}, which is {}",
                    bracketed(rows.shape()), plural(items.size(), "row"),
                    quote(changes.base.name_of(target)), bracketed(shape)));
  }
  ReplacedRows replaced{rows.tensor()};
  for (size_t i = 0; i < items.size(); ++i) {
    const auto row = static_cast<uint64_t>(items[i].integer().value_or(-1));
    if (row < shape[0] && replaced.sources.emplace(row, i).second) continue;
    changes.adapter.refuse(
        module.name, fmt::format("entry {} of trainable_token_indices is repeated, or is not one "
                                 "of the {} rows of {}",
                                 i, shape[0], quote(changes.base.name_of(target))));
  }
  changes.by_target[target].rows = std::move(replaced);
}

void fit_module(Changes& changes, const Module& module) {
  if (is_for_stacked_experts(module)) return fit_experts(changes, module);
  if (module[Slot::down] != nullptr || module[Slot::tokens] != nullptr) {
    const Target target = changes.base.require(changes.adapter, module, module.name + ".weight");
    if (changes.takes_sums(target)) {
      if (module[Slot::down] != nullptr) fit_pair(changes, module, target);
      if (module[Slot::tokens] != nullptr) fit_tokens(changes, module, target);
    }
  }
  if (module[Slot::up_bias] != nullptr) {
    const std::span<const uint64_t> shape = module[Slot::down]->shape();
    if (shape.empty() || shape[0] == 0) changes.adapter.refuse(module.name, "its rank is 0");
    fit_addend(changes, module, Slot::up_bias, ".bias", scale_of_pair(changes, module, shape[0]));
  }
  fit_addend(changes, module, Slot::weight_difference, ".weight", 1);
  fit_addend(changes, module, Slot::bias_difference, ".bias", 1);
}

}  // namespace

Shape Changes::shape_of(Target target) const {
  const auto change = by_target.find(target);
  const bool is_replaced = change != by_target.end() && change->second.whole != nullptr;
  const std::span<const uint64_t> shape =
      is_replaced ? change->second.whole->entry->shape() : base[target].shape();
  return {shape.begin(), shape.end()};
}

// An embedding that is not shown may still pass its changes on to a head that is.
bool Changes::takes_sums(Target target) const {
  const Entry& entry = base[target];
  const bool has_floats =
      kind_of(entry.dtype()) == DtypeKind::floating && entry.role() == Role::none;
  if (!base.is_kept(target)) return has_floats && is_vocabulary(base, target);
  refuse_summing_codes(base.catalog(), entry, "lora");
  if (!has_floats) {
    adapter.refuse(base.name_of(target), fmt::format("it is {}; if it is quantised, add dequantize",
                                                     code_of(entry.dtype())));
  }
  return true;
}

void Changes::set_product(Target target, const Module& module, Product product) {
  const uint64_t rank = product.left.layout.shape().back();
  if (rank == 0 || rank > largest_product_rank) {
    adapter.refuse(module.name,
                   fmt::format("its rank is {}, not from 1 to {}", rank, largest_product_rank));
  }
  product.scale *= adapter.strength;
  if (std::exchange(by_target[target].product, std::move(product))) {
    adapter.refuse(module.name, fmt::format("another pair of the adapter is for {} too",
                                            quote(base.name_of(target))));
  }
}

void Changes::refuse_shapes(const Module& module, Target target) const {
  adapter.refuse(
      module.name,
      fmt::format("its factors are {} and {}, which do not fit {}, of the shape {}",
                  bracketed(module[Slot::down]->shape()), bracketed(module[Slot::up]->shape()),
                  quote(base.name_of(target)), bracketed(shape_of(target))));
}

Changes changes_of(const Adapter& adapter, BaseModel& base) {
  Changes changes(adapter, base);
  for (const WholeTensor& whole : adapter.wholes) fit_whole(changes, whole);
  for (const Part& part : base.parts()) share_tied_starts(changes, part);
  for (const Module& module : adapter.modules) fit_module(changes, module);
  for (const Part& part : base.parts()) share_tied_sums(changes, part);
  return changes;
}

}  // namespace stfs::adapters
