// A tensor's path as words and layer numbers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stfs {

struct NamePart {
  std::string_view text;
  std::string_view separator;  // What follows it; empty at the end.
  bool is_number;              // Such as "17", or "{0..29}" once layers are folded.
};

// Dots and slashes divide. So do underscores where a number stands between two of them,
// as in "lora_unet_down_blocks_0_attn".
std::vector<NamePart> parts_of(std::string_view name);

// The name of these parts, with `stand_in` for each number.
std::string pattern_of(const std::vector<NamePart>& parts, std::string_view stand_in);

}  // namespace stfs
