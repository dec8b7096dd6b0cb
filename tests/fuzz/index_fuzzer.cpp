// An index of shards, and a list of modules.
#include "discover/shard_index.h"
#include "fuzz/fuzzer.h"
#include "support/memory_folder.h"

namespace stfs::test::index_fuzzer {
namespace {

void require_inside(const std::string& path) {
  require(!path.empty() && path[0] != '/' && ("/" + path + "/").find("/../") == path.npos);
}

}  // namespace

void fuzz(std::string_view input) {
  const MemoryFolder folder({{"modules.json", {std::string(input)}}});
  if (const std::optional<ShardIndex> index = ShardIndex::read(*folder.open("modules.json"))) {
    for (uint32_t i = 0; i < index->entries().size(); ++i) {
      require(index->find(index->entries()[i].tensor) == i);
      require_inside(index->shards().at(index->entries()[i].shard));
    }
  }
  for (const std::string& path : read_module_folders(folder)) require_inside(path);
}

const Registration registration("index", fuzz);

}  // namespace stfs::test::index_fuzzer
