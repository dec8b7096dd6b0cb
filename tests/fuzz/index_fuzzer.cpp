// An index of shards, and a list of modules.
#include "fuzz/fuzzer.h"
#include "io/local/local_source.h"
#include "model/shard_index.h"
#include "support/temporary_folder.h"

namespace stfs::test {
namespace {

void require_inside(const std::string& path) {
  require(!path.empty() && path[0] != '/' && ("/" + path + "/").find("/../") == path.npos);
}

}  // namespace

void fuzz(std::string_view input) {
  static const TemporaryFolder folder;
  const LocalSource source(folder.write("index.json", input), IoMode::pread);
  if (const std::optional<ShardIndex> index = ShardIndex::read(source)) {
    for (uint32_t i = 0; i < index->entries().size(); ++i) {
      require(index->find(index->entries()[i].tensor) == i);
      require_inside(index->shards().at(index->entries()[i].shard));
    }
  }
  for (const std::string& path : read_module_folders(source)) require_inside(path);
}

}  // namespace stfs::test
