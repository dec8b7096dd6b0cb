#include "format/pytorch/quantiser.h"

#include "base/text.h"

namespace stfs {
namespace {

using pickle::Kind;
using pickle::Value;

std::optional<StoredTensor> channel_values(Value value, std::string_view name, Rebuilder& rebuilder,
                                           Arena& arena) {
  try {
    TorchTensor tensor = rebuilder.rebuild(value);
    if (tensor.shape.size() != 1) return std::nullopt;
    StoredTensor stored = place(std::move(tensor), arena);
    stored.name = name;
    return is_real(stored.dtype) ? std::optional(stored) : std::nullopt;
  } catch (const Unsupported&) {
    return std::nullopt;
  } catch (const Damage&) {
    return std::nullopt;
  }
}

}  // namespace

TorchQuantisation read_quantiser(Value quantiser, Rebuilder& rebuilder, Arena& arena) {
  const std::string_view scheme = quantiser[0].global();
  if (scheme == "torch.per_tensor_affine") {
    return {.is_understood = quantiser[1].is(Kind::real) && quantiser[2].is(Kind::integer),
            .scale = static_cast<float>(quantiser[1].real()),
            .zero_point = static_cast<float>(quantiser[2].number())};
  }
  if (!is_one_of(scheme, {"torch.per_channel_affine", "torch.per_channel_affine_float_qparams"}))
    return {};
  const std::optional<StoredTensor> scales =
      channel_values(quantiser[1], "scales", rebuilder, arena);
  const std::optional<StoredTensor> zeros =
      channel_values(quantiser[2], "zero_points", rebuilder, arena);
  const std::optional<uint64_t> axis = quantiser[3].natural();
  if (!scales || !zeros || !axis) return {};
  return {.is_understood = true, .axis = axis, .scales = *scales, .zero_points = *zeros};
}

}  // namespace stfs
