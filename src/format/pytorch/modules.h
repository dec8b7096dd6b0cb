// Recognises instances of torch.nn.Module, however their class has them pickled.
#pragma once

#include <array>

#include "format/pickle/value.h"

namespace stfs {

// The attributes that hold what state_dict() gives, in its order.
inline constexpr std::array<std::string_view, 3> module_groups{"_parameters", "_buffers",
                                                               "_modules"};

// A module's attributes, or a missing value for anything else.
pickle::Value module_attributes(pickle::Value value);

// What torch.compile wraps, or a missing value. state_dict() has it under `compiled_module_key`.
pickle::Value compiled_module(pickle::Value value);
inline constexpr std::string_view compiled_module_key = "_orig_mod";

inline bool is_module(pickle::Value value) {
  return module_attributes(value).is_container() || compiled_module(value).is_container();
}

}  // namespace stfs
