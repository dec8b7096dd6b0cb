// A whole file of any format, through to the bytes of its tensors. The seeds favour headers.
#include "fuzz/fuzzer.h"
#include "support/temporary_folder.h"
#include "tree/tree.h"

namespace stfs::test::weight_file_fuzzer {

void fuzz(std::string_view input) {
  static const TemporaryFolder folder;
  TreeOptions options;
  options.read.partial = input.size() % 2 == 0;
  options.read.io = input.size() % 3 == 0 ? IoMode::pread : IoMode::mmap;
  options.nested = input.size() % 5 == 0;
  const Tree tree(folder.write("model", input), options);

  for (const auto* path : {".model/README", ".model/tensors.json", ".model/metadata.json"}) {
    read_ends(*tree.open(Tree::root, path).content);
  }
  for (uint32_t i = 0; i < std::min(tree.catalog().size(), 8U); ++i) {
    const std::string path = tree.model().hierarchy.path_of_tensor(i);
    const OpenFile file = tree.open(Tree::root, path);
    require(file.content->size() == tree.catalog()[i].bytes());
    read_ends(*file.content);
  }
}

const Registration registration("weight_file", fuzz);

}  // namespace stfs::test::weight_file_fuzzer
