#include "distributed/names.h"

#include <fmt/core.h>

#include <charconv>

#include "base/text.h"

namespace stfs {
namespace {

std::optional<NumberedName> number_at(size_t start, std::string_view name) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(name.begin() + start, name.end(), number);
  if (error != std::errc()) return std::nullopt;
  const size_t digits = name[start] == '0' ? end - name.begin() - start : 0;
  return NumberedName{std::string(name.substr(0, start)), number, digits, {end, name.end()}};
}

}  // namespace

std::string NumberedName::with(uint64_t other) const {
  return fmt::format("{}{:0{}}{}", before, other, std::max<size_t>(digits, 1), after);
}

std::optional<NumberedName> number_after(std::string_view word, std::string_view name) {
  size_t start = name.rfind(word);
  if (start == name.npos) return std::nullopt;
  start += word.size();
  return number_at(start + (is_one_of(name.substr(start, 1), {"_", "-"}) ? 1 : 0), name);
}

std::optional<NumberedName> rank_in(std::string_view name) {
  if (std::optional<NumberedName> named = number_after("rank", name)) return named;
  constexpr std::string_view digits = "0123456789";
  const size_t last = name.substr(0, name.find("-of-")).find_last_of(digits);
  if (last == name.npos) return std::nullopt;
  return number_at(name.find_last_not_of(digits, last) + 1, name);
}

bool is_dcp_metadata(std::string_view name) {
  const std::optional<NumberedName> rank = number_after("__", name);
  return name == dcp_metadata_name || (rank && rank->family() == "__N.metadata");
}

bool is_distcp(std::string_view name) {
  return lower_case(name).ends_with(".distcp");
}

std::optional<ZeroName> zero_name(std::string_view name) {
  const std::optional<NumberedName> part = number_after("mp_rank", name);
  if (!part || !is_one_of(part->after, {"_optim_states.pt", "_model_states.pt"}))
    return std::nullopt;
  ZeroName result{std::nullopt, fmt::format("mp_rank_{:02}", part->number),
                  part->after == "_optim_states.pt"};
  if (const std::optional<NumberedName> rank = number_after("zero_pp_rank", name)) {
    if (!is_one_of(rank->before, {"zero_pp_rank_", "bf16_zero_pp_rank_"})) return std::nullopt;
    result.rank = rank->number;
  } else if (result.is_optimizer || part->before != "mp_rank_") {
    return std::nullopt;
  }
  return result;
}

std::optional<uint64_t> safetensors_rank_in(std::string_view name) {
  const std::optional<NumberedName> rank = number_after("shard", name);
  if (!rank || rank->before != "shard-" || !rank->after.starts_with("-model-")) return std::nullopt;
  return rank->number;
}

bool is_rank_of_trainer_state(std::string_view name) {
  return number_after("rank", name) &&
         (name.starts_with("optim_") || name.starts_with("optimizer") ||
          name.starts_with("extra_state_"));
}

}  // namespace stfs
