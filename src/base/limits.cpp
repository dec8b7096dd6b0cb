#include "base/limits.h"

#include "base/error.h"
#include "base/text.h"

namespace stfs {

void check_header_size(std::string_view path, std::string_view what, uint64_t size) {
  if (size <= max_header_size) return;
  fail(EFBIG, "{}: its {} has {} bytes, over the limit of 256 MiB", path, what, size);
}

void check_tensor_count(std::string_view path, uint64_t count) {
  if (count <= max_tensors) return;
  fail(EFBIG, "{}: the model is over the limit of 4 million tensors; mount a part of it", path);
}

void check_key_count(std::string_view path, uint64_t count) {
  if (count <= max_keys) return;
  fail(EFBIG, "{}: its header has {} keys, over the limit of a million", path, count);
}

void check_shard_count(std::string_view path, uint64_t count) {
  if (count <= max_shards) return;
  fail(EFBIG, "{}: the model is over the limit of 10,000 shards; mount a part of it", path);
}

void check_piece_count(std::string_view path, uint64_t count) {
  if (count <= max_pieces) return;
  fail(EFBIG, "{}: the checkpoint is over the limit of 8 million pieces", path);
}

// Each patch takes a pass over all names.
void check_patch_count(std::string_view path, uint64_t count, uint64_t tensors) {
  const uint64_t most = std::max<uint64_t>(50, 2'500'000 / (tensors + 1));
  if (count <= most) return;
  fail(EFBIG,
       "{}: {} patches are over the limit of {} for a model of so many tensors; put their files "
       "into fewer folders",
       path, count, most);
}

void check_nesting(std::string_view path, size_t depth) {
  if (depth <= max_nesting) return;
  fail(EFBIG, "{}: containers are nested deeper than the limit of {}", path, max_nesting);
}

void check_rank(std::string_view path, std::string_view tensor, size_t rank) {
  if (rank <= max_rank) return;
  fail(EFBIG, "{}: tensor {} has more axes than the limit, rank {}", path, quote(tensor), max_rank);
}

}  // namespace stfs
