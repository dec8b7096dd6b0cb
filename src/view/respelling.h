// What a mistyped view may have been meant to be.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stfs {

// Valid suffixes with the nearest words, and with the format last. No suggestion leaves a word out,
// so ".npy.f23" gives ".f32.npy", and ".f8.npy" gives nothing. A valid suffix gives itself.
std::vector<std::string> respell_view(std::string_view suffix);

}  // namespace stfs
