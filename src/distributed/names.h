// What the names of a distributed checkpoint's files say.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stfs {

// A name with a number in it, which its fellows have another number in place of.
struct NumberedName {
  std::string before;
  uint64_t number;
  size_t digits;  // With its leading zeros; 0 if it has none.
  std::string after;

  std::string with(uint64_t other) const;
  std::string family() const { return before + 'N' + after; }
};

// The number that follows the last `word`, after at most one '_' or '-'.
std::optional<NumberedName> number_after(std::string_view word, std::string_view name);

// The rank that wrote a file: the number after "rank", or else the last one in the name.
std::optional<NumberedName> rank_in(std::string_view name);

inline constexpr std::string_view dcp_metadata_name = ".metadata";
bool is_dcp_metadata(std::string_view name);  // That, or one rank's own: __3.metadata.
bool is_distcp(std::string_view name);

// zero_pp_rank_3_mp_rank_00_optim_states.pt, or mp_rank_00_model_states.pt.
struct ZeroName {
  std::optional<uint64_t> rank;      // Nothing for the one model file of stages 1 and 2.
  std::string tensor_parallel_rank;  // "mp_rank_00"
  bool is_optimizer;
};
std::optional<ZeroName> zero_name(std::string_view name);

// The rank, from 1, of shard-00003-model-00001-of-00002.safetensors.
std::optional<uint64_t> safetensors_rank_in(std::string_view name);

// One rank's state of an optimizer or a trainer, as verl and accelerate name it.
bool is_rank_of_trainer_state(std::string_view name);

}  // namespace stfs
