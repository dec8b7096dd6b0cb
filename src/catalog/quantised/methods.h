// The quantisation methods that a config may name, and the settings that each may have. Any other
// setting could change what the codes mean, so it is refused.
#pragma once

#include <string>

#include "json/document.h"

namespace stfs::quantised {

// The method that a config names, in lower case. Failing that, `implied`, which follows from where
// the config lies; and failing that, the method that its keys suggest. Empty if nothing tells.
std::string method_of(json::Node config, std::string_view implied);

// Describes what is not understood, as in "the method 'hqq'". Empty if all of it is.
std::string find_unknown_in_config(json::Node config, std::string_view method);

// These fail with Damage on an unknown setting, in the JSON that describes one weight.
void check_comfyui_layer(json::Node layer);
void check_bitsandbytes_state(json::Node state);

}  // namespace stfs::quantised
