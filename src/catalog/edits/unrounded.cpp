#include "catalog/edits/unrounded.h"

#include "base/text.h"
#include "view/splice.h"

namespace stfs {
namespace {

// `first_axis` is the first on which the parts must agree.
Unrounded join_parts(std::vector<Unrounded> parts, size_t first_axis,
                     Tensor (*join)(std::vector<Tensor>)) {
  Unrounded whole = parts.front();
  const Shape shape = whole.tensor.layout.shape();
  if (is_packed(whole.dtype))
    fail(EINVAL, "{} cannot be joined; add dequantize, or a step such as .f32",
         code_of(whole.dtype));
  if (shape.size() < first_axis) fail(EINVAL, "a scalar has no axis to join on; write NAME[None]");
  bool is_mixed = false;
  for (const Unrounded& part : parts) {
    const Shape own = part.tensor.layout.shape();
    if (part.dtype != whole.dtype || own.size() != shape.size() ||
        !std::ranges::equal(std::span(own).subspan(first_axis),
                            std::span(shape).subspan(first_axis))) {
      fail(EINVAL, "{} gives {}, but {} gives {}; parts must have one dtype and one shape{}",
           quote(whole.origin->name()), whole.describe(), quote(part.origin->name()),
           part.describe(), first_axis > 0 ? ", but for the first axis" : "");
    }
    is_mixed |= part.tensor.dtype() != whole.tensor.dtype() || is_packed(part.tensor.dtype());
    whole.has_final_dtype |= part.has_final_dtype;
  }
  std::vector<Tensor> tensors;
  for (Unrounded& part : parts) {
    if (is_mixed && part.tensor.dtype() != whole.dtype) part.tensor.convert_to(whole.dtype);
    tensors.push_back(std::move(part.tensor));
  }
  whole.tensor = join(std::move(tensors));
  return whole;
}

}  // namespace

Unrounded::Unrounded(const Entry& entry, std::span<const Step> steps, ListReader* lists)
    : tensor(entry.uncast_tensor()), dtype(entry.dtype()), origin(&entry) {
  if (is_packed(tensor.dtype()) && !is_packed(dtype)) tensor.convert_to(Dtype::f32);
  if (!steps.empty()) tensor = apply_steps(std::move(tensor), steps, lists);
  const bool converts = has_step<Conversion>(steps) || has_step<Reduction>(steps);
  if (converts) dtype = tensor.dtype();
  has_final_dtype = converts || (entry.role() == Role::none && entry.has_final_dtype());
}

std::string Unrounded::describe() const {
  return fmt::format("{} {}", code_of(dtype), bracketed(tensor.layout.shape()));
}

void Unrounded::show_in(Catalog& catalog, Entry& entry, const Source* home) && {
  catalog.derive(entry, {.tensor = std::move(tensor),
                         .quantisation = std::string(origin->quantisation()),
                         .home = home != nullptr ? home : &origin->home(),
                         .has_final_dtype = has_final_dtype,
                         .adapters = std::string(origin->adapters())});
  entry.show_as(dtype);
}

Unrounded concatenate(std::vector<Unrounded> parts) {
  return parts.size() == 1 ? std::move(parts.front())
                           : join_parts(std::move(parts), 1, concatenated);
}

Unrounded stack(std::vector<Unrounded> parts) {
  return join_parts(std::move(parts), 0, stacked);
}

}  // namespace stfs
