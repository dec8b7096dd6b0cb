// A .npy or .npz file, through to the bytes of its arrays.
#include "fuzz/fuzzer.h"
#include "support/memory_models.h"
#include "view/tensor_content.h"

namespace stfs::test::npy_fuzzer {

void fuzz(std::string_view input) {
  const std::string name = input.starts_with("PK") ? "a.npz" : "a.npy";
  const Catalog catalog =
      load_folder({{name, {std::string(input)}}}, {.partial = input.size() % 2 == 0});
  for (const Entry& entry : catalog.entries) {
    require(entry.tensor().size() == entry.bytes());
    read_ends(TensorContent(entry.tensor()));
  }
}

const Registration registration("npy", fuzz);

}  // namespace stfs::test::npy_fuzzer
