#include "format/pytorch/rebuilder.h"

#include "base/error.h"
#include "base/text.h"
#include "format/pytorch/numpy_pickle.h"

namespace stfs {
namespace {

using pickle::Kind;
using pickle::Object;
using pickle::Value;

// Torch nests a few at most; a cycle would never end.
constexpr size_t most_wrappers = 16;

// The other persistent ids are the classes of modules, which the legacy formats save with their
// source code. The tar format refers to data by a bare key.
bool names_data(Value id) {
  return !id.is(Kind::tuple) || id[0].string() == "storage";
}

// What follows "_rebuild_" in the name of one of torch's functions.
std::string_view rebuild_function(Value callable) {
  for (const std::string_view prefix :
       {"torch._utils._rebuild_", "torch._tensor._rebuild_", "torch.tensor._rebuild_"}) {
    if (callable.global().starts_with(prefix)) return callable.global().substr(prefix.size());
  }
  return {};
}

// Before version 0.4.1 these classes were pickled as instances, with the tensor first in their
// state or their arguments.
bool is_old_wrapper(Value callable) {
  return is_one_of(callable.global(),
                   {"torch.nn.parameter.Parameter", "torch.autograd.variable.Variable"});
}

// In those versions a tensor could be an instance too, whose state is the arguments of set_().
bool is_old_tensor(const Object& object) {
  const std::string_view name = object.callable.global();
  return name.starts_with("torch.") && name.ends_with("Tensor") &&
         object.state.items().size() == 4 && object.state[0].is(Kind::persistent);
}

bool is_parameter(std::string_view function) {
  return is_one_of(function, {"parameter", "parameter_with_state"});
}

// These take (values on the host, dtype, device). NumPy has no BF16, so XLA saves that as F32.
bool is_device_tensor(std::string_view function) {
  return is_one_of(function,
                   {"xla_tensor", "device_tensor_from_numpy", "device_tensor_from_cpu_tensor"});
}

TorchTensor with_flags(TorchTensor tensor, Value flags, Budget& budget) {
  if (const Object* dict = flags.object()) budget.spend(dict->entries.size() * sizeof(Value));
  tensor.negated = flags.find("neg").number() != 0;
  tensor.conjugated = flags.find("conj").number() != 0;
  return tensor;
}

[[noreturn]] void leave_out(std::string_view function) {
  if (function.starts_with("sparse")) fail_unsupported("is sparse; save its to_dense() instead");
  if (function.starts_with("meta")) fail_unsupported("is on the meta device, and has no values");
  if (function.starts_with("nested")) fail_unsupported("is a nested tensor, and has no one shape");
  if (function == "wrapper_subclass")
    fail_unsupported("is of a wrapper subclass, whose values take code");
  fail_unsupported("is made by a function that is not known here");
}

}  // namespace

const TorchDtype& Rebuilder::dtype_named(Value dtype) {
  constexpr std::string_view module = "torch.";
  const std::string_view name = dtype.global();
  if (!name.starts_with(module))
    fail_damaged("should have one of torch's dtypes, not {}", quote(name));
  const TorchDtype* known = torch_dtype_named(name.substr(module.size()));
  if (known == nullptr) fail_unsupported("is of dtype {}, which has no code here", quote(name));
  return *known;
}

Value Rebuilder::distributed_call(Value tensor) {
  const Object* call = tensor.object();
  if (call != nullptr && is_parameter(rebuild_function(call->callable)))
    call = call->arguments[0].object();
  const bool is_distributed = call != nullptr &&
                              rebuild_function(call->callable).starts_with("from_type") &&
                              call->arguments[1].global().starts_with("torch.distributed.");
  return is_distributed ? call->arguments : Value();
}

bool Rebuilder::is_tensor(Value value) const {
  if (value.is(Kind::persistent)) return names_data(unpickler_.persistent_ids()[value.number()]);
  const Object* object = value.object();
  if (object == nullptr || !object->callable.is(Kind::global)) return false;
  const Value callable = object->callable;
  return !rebuild_function(callable).empty() || is_old_wrapper(callable) ||
         is_old_tensor(*object) || is_numpy_array(*object) ||
         callable.global() == "torch.storage._load_from_bytes";
}

TorchTensor Rebuilder::rebuild(Value tensor) {
  const TorchDtype* converted_to = nullptr;
  TorchTensor result = unwrap(tensor, converted_to);
  result.converted_to = converted_to;
  return result;
}

TorchTensor Rebuilder::unwrap(Value tensor, const TorchDtype*& converted_to) {
  for (size_t wrappers = 0; wrappers < most_wrappers; ++wrappers) {
    if (!is_tensor(tensor)) fail_unsupported("wraps something that is not known as a tensor");
    if (tensor.is(Kind::persistent)) return load(tensor);
    Object& object = *tensor.object();
    object.is_accounted_for = true;
    if (is_numpy_array(object)) {
      return rebuild_numpy_array(object, file_, unpickler_.budget());
    }
    if (is_old_tensor(object)) return strided(object.state);

    std::string_view function = rebuild_function(object.callable);
    Value arguments = object.arguments;
    if (function == "from_type" || function == "from_type_v2") {
      function = rebuild_function(arguments[0]);
      arguments = arguments[2];
    }
    if (is_old_wrapper(object.callable)) {
      tensor = object.state.items().size() == 5 ? object.state[0] : arguments[0];
    } else if (is_parameter(function)) {
      tensor = arguments[0];
    } else if (is_device_tensor(function)) {
      if (converted_to == nullptr) converted_to = &dtype_named(arguments[1]);
      tensor = arguments[0];
    } else {
      return call(function, arguments);
    }
  }
  fail_damaged("is wrapped more than {} times, or in itself", most_wrappers);
}

TorchTensor Rebuilder::call(std::string_view function, Value arguments) {
  if (!is_one_of(function, {"tensor", "tensor_v2", "tensor_v3", "qtensor"})) leave_out(function);
  TorchTensor tensor = strided(arguments);
  if (function == "qtensor") tensor.quantiser = arguments[4];
  if (function == "tensor_v2") {
    return with_flags(std::move(tensor), arguments[6], unpickler_.budget());
  }
  if (function == "tensor_v3") {
    tensor.storage.dtype = &dtype_named(arguments[6]);
    return with_flags(std::move(tensor), arguments[7], unpickler_.budget());
  }
  return tensor;
}

// From (storage, offset, size, stride).
TorchTensor Rebuilder::strided(Value arguments) {
  if (!arguments[0].is(Kind::persistent))
    fail_unsupported("has a storage that torch.save did not write");
  const TorchStorage storage = load(arguments[0]).storage;
  const std::optional<uint64_t> first = arguments[1].natural();
  if (!first) fail_damaged("should have a non-negative 64-bit integer as its offset");
  return {storage, *first, parse_axes(arguments[2], "shape"), parse_axes(arguments[3], "strides")};
}

TorchTensor Rebuilder::load(Value persistent) {
  is_used_[persistent.number()] = true;
  return load_(unpickler_.persistent_ids()[persistent.number()]);
}

bool Rebuilder::is_accounted_for(Value tensor) const {
  return tensor.is(Kind::persistent) ? is_used_[tensor.number()]
                                     : tensor.object()->is_accounted_for;
}

void Rebuilder::account_for(Value tensor) {
  try {
    rebuild(tensor);
  } catch (const Unsupported&) {
    // The tensor is left out either way.
  } catch (const Damage&) {
    // Nothing that is shown depends on this tensor.
  }
}

Value Rebuilder::attributes_of(Value tensor) {
  const Object* call = tensor.object();
  if (call == nullptr) return {};
  if (const Value share = distributed_call(tensor); share.is_container()) return share[3];
  const std::string_view function = rebuild_function(call->callable);
  const bool has_attributes = function.starts_with("from_type") ||
                              function == "parameter_with_state" ||
                              call->callable.global().starts_with("dill.");
  return has_attributes ? call->arguments[3] : Value();
}

uint64_t Rebuilder::unused_storages() const {
  uint64_t count = 0;
  for (size_t i = 0; i < is_used_.size(); ++i) {
    if (!is_used_[i] && names_data(unpickler_.persistent_ids()[i])) ++count;
  }
  return count;
}

}  // namespace stfs
