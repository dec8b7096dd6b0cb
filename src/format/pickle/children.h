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

// The attributes of an instance of torch.nn.Module, or a missing value for anything else.
Value module_attributes(Value value);

// The most steps that these functions take over a container, besides the visits.
uint64_t breadth_of(Value container);

}  // namespace stfs::pickle
