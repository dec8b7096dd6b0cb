// What is inside a pickled container, and under which key. Foreign objects count as containers of
// whatever they were made from and filled with.
#pragma once

#include "base/function_ref.h"
#include "format/pickle/value.h"

namespace stfs::pickle {

// A key is a plain value or a short tuple of them. Any other is replaced by its position.
using ChildVisitor = FunctionRef<void(Value key, Value child)>;

void for_each_child(Value container, ChildVisitor visit);

// Adds a key to a dotted name. At the top there is no dot before it.
void append_key(std::string& name, Value key, bool is_top);

// Whether `for_each_child` replaces any of its keys with a position.
bool has_key_without_name(Value container);

// An instance's __dict__, or a missing value.
Value first_attribute_dict(Value instance);

// The most steps that these functions take over a container, besides the visits.
uint64_t breadth_of(Value container);

}  // namespace stfs::pickle
