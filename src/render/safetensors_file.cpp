#include "render/safetensors_file.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "render/joined.h"
#include "view/tensor_content.h"

namespace stfs {

std::string safetensors_entry(std::string_view name, const Tensor& tensor, uint64_t offset) {
  return fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json_string(name),
                     code_of(tensor.dtype()), json_array(tensor.layout.shape()), offset,
                     offset + tensor.size());
}

std::string_view safetensors_objection(std::string_view name, Dtype dtype) {
  if (dtype == Dtype::c128) return "safetensors has no C128";
  if (name == "__metadata__") return "safetensors reserves that name";
  for (size_t length = 0; !name.empty(); name.remove_prefix(length)) {
    length = utf8_length(name);
    if (length == 0) return "its name is not UTF-8";
  }
  return {};
}

ContentPtr make_safetensors(std::string_view name, const Tensor& tensor) {
  if (const auto objection = safetensors_objection(name, tensor.dtype()); !objection.empty()) {
    fail(EINVAL, "{} has no .safetensors form: {}", quote(name), objection);
  }
  std::string json = "{" + safetensors_entry(name, tensor, 0) + "}";
  json.resize(round_up(json.size(), 8), ' ');
  std::string header;
  append_bytes(header, uint64_t{json.size()});
  return make_joined({make_literal(header + json), std::make_shared<TensorContent>(tensor)});
}

}  // namespace stfs
