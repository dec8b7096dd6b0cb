// Options that edit a small model, on the first line; and after it, the text of a patch.
#include "base/text.h"
#include "catalog/edits/numbers_in_text.h"
#include "fuzz/fuzzer.h"
#include "options/table.h"
#include "support/memory_folder.h"
#include "support/temporary_folder.h"
#include "tree/tree.h"
#include "view/tensor_content.h"

namespace stfs::test::edits_fuzzer {
namespace {

std::string write_model(const TemporaryFolder& folder) {
  std::string header;
  uint64_t end = 0;
  for (const char* name : {"wte.weight", "h.0.e.0.w", "h.0.e.1.w", "h.1.e.0.w", "h.1.e.1.w"}) {
    header += fmt::format(R"({}"{}":{{"dtype":"BF16","shape":[4,6],"data_offsets":[{},{}]}})",
                          end == 0 ? '{' : ',', name, end, end + 48);
    end += 48;
  }
  std::string file;
  append_bytes(file, uint64_t{header.size() + 1});
  folder.write("config.json", R"({"n_layer": 2, "vocab_size": 4, "layer_types": ["a", "b"]})");
  const std::string path =
      folder.write("model.safetensors", file + header + '}' + std::string(end, '\x7F'));
  return path.substr(0, path.rfind('/'));
}

}  // namespace

void fuzz(std::string_view input) {
  const size_t line_end = std::min(input.find('\n'), input.size());
  if (line_end == 0 && input.size() > 1) {
    const MemorySource text("w.txt", {std::string(input.substr(2))});
    const std::array dtypes{Dtype::bf16, Dtype::i64, Dtype::f8_e4m3, Dtype::boolean};
    const Shape shape = input[1] % 2 == 0 ? Shape{2, 2} : Shape{4};
    return read_ends(TensorContent(read_text_values(text, dtypes[(input[1] >> 1) & 3], shape)));
  }
  // The other options, and [@FILE], would open this machine's files.
  const std::string list(input.substr(0, std::min<size_t>(line_end, 300)));
  for (const Option& option : split_options(list)) {
    if (!is_one_of(option.name,
                   {"define", "layers", "set", "include", "exclude", "rename", "view"}))
      return;
  }
  if (list.find('@') != list.npos) return;
  static const TemporaryFolder folder;
  static const std::string model = write_model(folder);
  const Tree tree(model, parse_tree_options({&list, 1}));
  for (uint32_t i = 0; i < std::min(tree.catalog().size(), 6U); ++i)
    read_ends(TensorContent(tree.catalog()[i].tensor()));
  read_ends(*tree.open(Tree::root, ".export/safetensors/config.json").content);
}

const Registration registration("edits", fuzz);

}  // namespace stfs::test::edits_fuzzer
