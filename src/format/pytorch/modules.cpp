#include "format/pytorch/modules.h"

#include <algorithm>

#include "format/pickle/children.h"

namespace stfs {
namespace {

using pickle::Kind;
using pickle::Value;

bool has_groups(Value attributes) {
  return std::ranges::all_of(
      module_groups, [&](std::string_view name) { return attributes.find(name).is(Kind::object); });
}

}  // namespace

Value module_attributes(Value value) {
  if (const Value own = first_attribute_dict(value); has_groups(own)) return own;
  // torch.fx passes the attributes to a function that makes the module, after an importer if
  // it needs one.
  const pickle::Object* call = value.object();
  if (call == nullptr || !call->callable.global().starts_with("torch.fx.")) return {};
  for (const size_t position : {0, 1}) {
    if (has_groups(call->arguments[position])) return call->arguments[position];
  }
  return {};
}

Value compiled_module(Value value) {
  const pickle::Object* call = value.object();
  const bool is_wrapper =
      call != nullptr && call->callable.global() == "torch._dynamo.eval_frame.OptimizedModule";
  return is_wrapper ? call->arguments[0] : Value();
}

}  // namespace stfs
