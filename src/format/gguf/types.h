// The numbers that GGUF gives to dtypes.
#pragma once

#include <algorithm>
#include <array>

#include "tensor/dtype.h"

namespace stfs::gguf {

// The numbers in the gaps are retired. Forks have reused some, so we do not guess what they mean.
inline std::optional<Dtype> dtype_with_id(uint32_t id) {
  using enum Dtype;
  using Row = std::pair<uint32_t, Dtype>;
  static constexpr auto rows = std::to_array<Row>({
      {0, f32},     {1, f16},    {2, q4_0},     {3, q4_1},    {6, q5_0},     {7, q5_1},
      {8, q8_0},    {9, q8_1},   {10, q2_k},    {11, q3_k},   {12, q4_k},    {13, q5_k},
      {14, q6_k},   {15, q8_k},  {16, iq2_xxs}, {17, iq2_xs}, {18, iq3_xxs}, {19, iq1_s},
      {20, iq4_nl}, {21, iq3_s}, {22, iq2_s},   {23, iq4_xs}, {24, i8},      {25, i16},
      {26, i32},    {27, i64},   {28, f64},     {29, iq1_m},  {30, bf16},    {34, tq1_0},
      {35, tq2_0},  {39, mxfp4}, {40, nvfp4},   {41, q1_0},   {42, q2_0},
  });
  const auto* const row = std::ranges::find(rows, id, &Row::first);
  return row == rows.end() ? std::nullopt : std::optional(row->second);
}

}  // namespace stfs::gguf
