// What the fuzzers of PyTorch's formats share: mounting a file, and reading all that it offers.
#pragma once

#include "fuzz/fuzzer.h"
#include "support/temporary_folder.h"
#include "tree/tree.h"

namespace stfs::test {

inline std::string read_start(const Tree& tree, std::string_view path, uint64_t most) {
  const ContentPtr content = tree.open(Tree::root, path).content;
  std::string bytes(std::min(content->size(), most), '\0');
  content->read(0, mutable_bytes_of(bytes));
  return bytes;
}

// Whatever mounts must export to a file that mounts too, with no warning about its tensors.
inline void check_export(const Tree& tree, std::string_view path) {
  constexpr uint64_t largest = 64 * KiB;
  static const TemporaryFolder folder;
  const std::string bytes = read_start(tree, path, largest);
  if (bytes.size() == largest) return;
  try {
    const Tree again(folder.write("export", bytes), {});
    require(again.totals().bytes <= tree.totals().bytes);
    require(again.catalog().findings.size() <= (again.catalog().size() == 0 ? 1 : 0));
  } catch (const Error&) {
    require(false);
  }
}

inline void mount_and_read(std::string_view file) {
  static const TemporaryFolder folder;
  TreeOptions options;
  options.read.partial = file.size() % 2 == 0;
  options.read.io = file.size() % 3 == 0 ? IoMode::pread : IoMode::mmap;
  const Tree tree(folder.write("model", file), options);

  read_ends(*tree.open(Tree::root, ".model/metadata.json").content);
  for (uint32_t i = 0; i < std::min(tree.catalog().size(), 8U); ++i) {
    read_ends(*tree.open(Tree::root, tree.model().hierarchy.path_of_tensor(i)).content);
  }
  if (tree.catalog().size() > 100) return;
  check_export(tree, ".export/safetensors/model.safetensors");
  check_export(tree, ".export/pytorch/pytorch_model.bin");
}

}  // namespace stfs::test
