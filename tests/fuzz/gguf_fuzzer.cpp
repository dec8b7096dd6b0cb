// A GGUF file, through to its keys as text and the values of its tensors.
#include "fuzz/fuzzer.h"
#include "support/memory_models.h"
#include "view/tensor_content.h"

namespace stfs::test::gguf_fuzzer {

void fuzz(std::string_view input) {
  const Catalog catalog = load_folder({{"model.gguf", {"GGUF" + std::string(input)}}},
                                      {.partial = input.size() % 2 == 0});
  const WeightFile& file = catalog.files.front();
  if (file.read_all_metadata != nullptr)
    require(file.read_all_metadata(*file.source).size() >= file.metadata.size());
  for (const Entry& entry : catalog.entries) {
    Tensor tensor = entry.tensor();
    require(tensor.size() == entry.bytes() && entry.bytes() <= input.size());
    read_ends(TensorContent(tensor));
    if (!tensor.has_values()) continue;
    tensor.convert_to(input.size() % 3 == 0 ? Dtype::f16 : Dtype::f32);
    tensor.layout.reverse_axes();
    read_ends(TensorContent(tensor));
  }
}

const Registration registration("gguf", fuzz);

}  // namespace stfs::test::gguf_fuzzer
