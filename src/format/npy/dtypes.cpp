#include "format/npy/npy.h"

#include <algorithm>
#include <array>

namespace stfs {
namespace {

using enum Dtype;

// The 4- and 6-bit types of ml_dtypes are missing, since they take a byte each and ours are packed.
// clang-format off
constexpr auto codes = std::to_array<std::pair<std::string_view, Dtype>>({
    {"b1", boolean}, {"c8", c64}, {"c16", c128},
    {"i1", i8}, {"i2", i16}, {"i4", i32}, {"i8", i64},
    {"u1", u8}, {"u2", u16}, {"u4", u32}, {"u8", u64},
    {"f2", f16}, {"f4", f32}, {"f8", f64},
    {"ml_dtypes.bfloat16", bf16},
    {"V2", bf16},  // MLX and JAX write bfloat16 as V2 in a .npy file, and read V2 as bfloat16.
    {"ml_dtypes.float8_e4m3fn", f8_e4m3}, {"ml_dtypes.float8_e4m3fnuz", f8_e4m3fnuz},
    {"ml_dtypes.float8_e5m2", f8_e5m2}, {"ml_dtypes.float8_e5m2fnuz", f8_e5m2fnuz},
    {"ml_dtypes.float8_e8m0fnu", f8_e8m0},
});
// clang-format on

}  // namespace

std::optional<Dtype> dtype_of_numpy(std::string_view code) {
  const auto found = std::ranges::find(codes, code, [](const auto& row) { return row.first; });
  return found == codes.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace stfs
