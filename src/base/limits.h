// What a model may hold. Each limit has a quick refusal, with the code EFBIG, that names it.
#pragma once

#include <string_view>

#include "base/bytes.h"

namespace stfs {

inline constexpr uint64_t max_header_size = 256 * MiB;  // Also of an index or a pickle.
inline constexpr uint64_t max_tensors = 4'000'000;
inline constexpr uint64_t max_keys = 1'000'000;  // Of a GGUF file.
inline constexpr uint64_t max_shards = 10'000;
inline constexpr uint64_t max_loose_files = 200'000;
inline constexpr uint64_t max_pieces = 8'000'000;  // Of a distributed checkpoint.
inline constexpr uint64_t max_dcp_metadata_size = 1 * GiB;
inline constexpr size_t max_rank = 64;
inline constexpr size_t max_nesting = 256;

// `what` is a word such as "header".
void check_header_size(std::string_view path, std::string_view what, uint64_t size);
void check_tensor_count(std::string_view path, uint64_t count);
void check_key_count(std::string_view path, uint64_t count);
void check_shard_count(std::string_view path, uint64_t count);
void check_piece_count(std::string_view path, uint64_t count);
void check_patch_count(std::string_view path, uint64_t count, uint64_t tensors);
void check_nesting(std::string_view path, size_t depth);
void check_rank(std::string_view path, std::string_view tensor, size_t rank);

}  // namespace stfs
