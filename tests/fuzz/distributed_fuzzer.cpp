// A folder of a distributed checkpoint. In the input, a marker comes before each file's name and
// before its bytes.
#include "catalog/load.h"
#include "fuzz/fuzzer.h"
#include "support/memory_folder.h"
#include "view/tensor_content.h"

namespace stfs::test::distributed_fuzzer {

void fuzz(std::string_view input) {
  constexpr std::string_view marker = "\xFF@@\xFF";
  const auto take = [&] {
    const std::string_view part = input.substr(0, input.find(marker));
    input.remove_prefix(std::min(input.size(), part.size() + marker.size()));
    return std::string(part);
  };
  const bool partial = input.size() % 2 == 0;
  MemoryFiles files;
  while (!input.empty()) {
    const std::string name = take();
    files[name.substr(name.rfind('/') + 1)].bytes = take();
  }
  files.erase("");
  const Catalog catalog = load_catalog(Location{std::make_shared<MemoryFolder>(std::move(files))},
                                       {.partial = partial});
  for (const Entry& entry : std::span(catalog.entries).first(std::min(catalog.size(), 4U))) {
    Tensor tensor = entry.tensor();
    read_ends(TensorContent(tensor));
    if (is_packed(tensor.dtype())) continue;
    tensor.layout.reverse_axes();
    read_ends(TensorContent(tensor));
  }
  for (const WeightFile& file : catalog.files) {
    if (file.read_all_metadata) file.read_all_metadata(*file.source);
    if (file.list_checksums) file.list_checksums(*file.source);
  }
}

const Registration registration("distributed", fuzz);

}  // namespace stfs::test::distributed_fuzzer
