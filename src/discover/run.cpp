#include "discover/run.h"

#include <array>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "discover/weight_search.h"
#include "distributed/names.h"

namespace stfs {
namespace {

// In the order in which they count. A fraction is a loss or a score, unless it is called a step.
enum class Meaning { step, other, fraction };

struct NumberedItem {
  Folder::Item item;
  std::string pattern;  // The name, with a slash for each number.
  std::vector<long double> numbers;
  std::vector<Meaning> meanings;
};

// Whether the number that follows names a type or a part of a model, as in Q4_0, fp16 and rank_3.
bool introduces_no_step(std::string_view before) {
  const std::string lower = lower_case(before);
  const auto last_word = [](std::string_view text) {
    return text.substr(text.find_last_not_of("abcdefghijklmnopqrstuvwxyz") + 1);
  };
  if (is_one_of(last_word(lower), {"q", "iq", "tq", "f", "fp", "bf", "int"})) return true;
  const std::string_view word =
      last_word(std::string_view(lower).substr(0, lower.find_last_not_of("_-.") + 1));
  const bool is_after_q = lower.size() > 2 && lower.ends_with('_') && lower.end()[-3] == 'q' &&
                          is_digit(lower.end()[-2]);
  return is_after_q || is_one_of(word, {"rank", "shard", "fsdp", "consolidated", "encoder", "layer",
                                        "layers", "expert"});
}

bool introduces_a_step(std::string_view before) {
  const std::string lower = lower_case(before.substr(0, before.find_last_not_of("_-.=") + 1));
  return std::ranges::any_of(std::array{"step", "steps", "epoch", "iter", "iteration"},
                             [&](const char* word) { return lower.ends_with(word); });
}

// The loss in a name may be negative, and is NaN at the very checkpoint that matters most.
size_t length_of_odd_score(std::string_view before, std::string_view rest) {
  if (before.empty() || std::string_view("=_-").find(before.back()) == before.npos) return 0;
  const size_t sign = rest.starts_with('-') ? 1 : 0;
  const std::string_view word = rest.substr(sign, rest.find_first_of("._-", sign) - sign);
  if (is_one_of(word, {"nan", "inf"})) return sign + word.size();
  const bool is_negative = sign > 0 && !word.empty() && is_digit(word[0]);
  if (!is_negative) return 0;
  const size_t end = std::min(rest.find_first_not_of("0123456789.", 1), rest.size());
  return rest[end - 1] == '.' ? end - 1 : end;
}

NumberedItem with_numbers(const Folder::Item& item) {
  NumberedItem numbered{item};
  for (std::string_view rest = item.name; !rest.empty();) {
    if (const size_t length = length_of_odd_score(numbered.pattern, rest)) {
      numbered.pattern += '/';
      numbered.numbers.push_back(0);
      numbered.meanings.push_back(Meaning::fraction);
      rest.remove_prefix(length);
      continue;
    }
    if (!is_digit(rest[0])) {
      numbered.pattern += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    const auto end_of_digits = [&](size_t from) {
      return std::min(rest.find_first_not_of("0123456789", from), rest.size());
    };
    size_t end = end_of_digits(0);
    if (introduces_no_step(numbered.pattern)) {
      numbered.pattern += rest.substr(0, end);
      rest.remove_prefix(end);
      continue;
    }
    const bool is_fraction = end + 1 < rest.size() && rest[end] == '.' && is_digit(rest[end + 1]);
    if (is_fraction) end = end_of_digits(end + 1);
    numbered.meanings.push_back(introduces_a_step(numbered.pattern) ? Meaning::step
                                : is_fraction                       ? Meaning::fraction
                                                                    : Meaning::other);
    numbered.pattern += '/';
    numbered.numbers.push_back(std::strtold(std::string(rest.substr(0, end)).c_str(), nullptr));
    rest.remove_prefix(end);
  }
  return numbered;
}

// If a step is repeated, what stands before it tells runs apart, as in seed1_epoch3 and
// lr0.01_step5.
std::vector<std::vector<NumberedItem>> split_into_runs(const std::vector<NumberedItem>& members) {
  const std::vector<Meaning>& meanings = members[0].meanings;
  const auto first_step = std::ranges::find(meanings, Meaning::step) - meanings.begin();
  std::set<std::vector<long double>> steps;
  std::map<std::vector<long double>, std::vector<NumberedItem>> by_start;
  for (const NumberedItem& member : members) {
    const auto middle = member.numbers.begin() + first_step;
    steps.emplace(middle, member.numbers.end());
    by_start[{member.numbers.begin(), middle}].push_back(member);
  }
  if (first_step == std::ssize(meanings) || steps.size() == members.size()) return {members};
  std::vector<std::vector<NumberedItem>> runs;
  runs.reserve(by_start.size());
  for (auto& [start, run] : by_start) runs.push_back(std::move(run));
  return runs;
}

std::vector<Folder::Item> in_order_of_numbers(std::vector<NumberedItem> members) {
  std::vector<size_t> places(members[0].numbers.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {}, [&](size_t i) {
    const auto meaning = [&](const NumberedItem& each) { return each.meanings[i]; };
    return meaning(*std::ranges::max_element(members, {}, meaning));
  });
  std::ranges::sort(members, [&](const NumberedItem& a, const NumberedItem& b) {
    for (const size_t i : places) {
      if (a.numbers[i] != b.numbers[i]) return a.numbers[i] < b.numbers[i];
    }
    return a.item.name < b.item.name;
  });
  std::vector<Folder::Item> items;
  items.reserve(members.size());
  for (NumberedItem& member : members) items.push_back(std::move(member.item));
  return items;
}

// The last is a head of sentence-transformers.
bool is_part_of_one_model(const std::string& name) {
  return numbering_of(name) || is_distcp(name) || name.ends_with("_states.pt") ||
         name.ends_with("_Dense");
}

bool is_state_of_a_trainer(std::string_view name) {
  return std::ranges::any_of(std::array{"optim", "scheduler", "scaler", "rng_state"},
                             [&](std::string_view start) { return name.starts_with(start); });
}

bool holds_weights(const FolderPtr& folder, const Folder::Item& item) {
  if (item.name.starts_with('.') || is_state_of_a_trainer(item.name)) return false;
  if (item.kind != Folder::Kind::folder) {
    const std::optional<FoundFile> file = as_weight_file(item, "");
    return file && !file->name.is_index && !item.name.ends_with(".npy");
  }
  const WeightSearch search = search_for_weights(folder->subfolder(item.name), "");
  return std::ranges::any_of(search.folders,
                             [](const SearchedFolder& each) { return !each.files.empty(); });
}

std::vector<Folder::Item> items_of_run(const Folder& folder) {
  try {
    return folder.survey(SIZE_MAX);
  } catch (const Error& error) {
    fail(error.code(), "cannot list {}: {}", folder.path(), error.what());
  }
}

}  // namespace

std::vector<std::vector<Folder::Item>> find_series(const FolderPtr& folder) {
  std::map<std::string, std::vector<NumberedItem>> by_pattern;
  for (const Folder::Item& item : items_of_run(*folder)) {
    if (std::ranges::none_of(item.name, is_digit) || is_part_of_one_model(item.name)) continue;
    NumberedItem numbered = with_numbers(item);
    by_pattern[numbered.pattern].push_back(std::move(numbered));
  }
  std::vector<std::vector<Folder::Item>> series;
  for (const auto& [pattern, members] : by_pattern) {
    // One member with weights is enough, since the newest may still be empty.
    const auto has_weights = [&](const NumberedItem& each) {
      return holds_weights(folder, each.item);
    };
    for (std::vector<NumberedItem>& run : split_into_runs(members)) {
      if (run.size() > 1 && std::ranges::any_of(run, has_weights))
        series.push_back(in_order_of_numbers(std::move(run)));
    }
  }
  return series;
}

std::vector<std::string> weights_outside(const FolderPtr& folder,
                                         std::span<const Folder::Item> series) {
  std::vector<std::string> names;
  for (const Folder::Item& item : items_of_run(*folder)) {
    const bool is_member = std::ranges::count(series, item.name, &Folder::Item::name) > 0;
    if (!is_member && holds_weights(folder, item)) names.push_back(item.name);
  }
  std::ranges::sort(names, natural_less);
  return names;
}

}  // namespace stfs
