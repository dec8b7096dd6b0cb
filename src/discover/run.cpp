#include "discover/run.h"

#include <array>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "discover/weight_search.h"
#include "distributed/names.h"

namespace stfs {
namespace {

struct NumberedItem {
  Folder::Item item;
  std::string pattern;  // The name, with a slash for each number.
  std::vector<long double> numbers;
  std::vector<bool> is_fraction;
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

NumberedItem with_numbers(const Folder::Item& item) {
  NumberedItem numbered{item};
  for (std::string_view rest = item.name; !rest.empty();) {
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
    numbered.pattern += '/';
    numbered.numbers.push_back(std::strtold(std::string(rest.substr(0, end)).c_str(), nullptr));
    numbered.is_fraction.push_back(is_fraction);
    rest.remove_prefix(end);
  }
  return numbered;
}

// Whole numbers count first, since a fraction beside them is a loss or a score.
std::vector<Folder::Item> in_order_of_numbers(std::vector<NumberedItem> members) {
  std::vector<size_t> places;
  for (const bool wants_fractions : {false, true}) {
    for (size_t i = 0; i < members[0].numbers.size(); ++i) {
      const auto has_fraction = [&](const NumberedItem& each) { return each.is_fraction[i]; };
      if (std::ranges::any_of(members, has_fraction) == wants_fractions) places.push_back(i);
    }
  }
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
  for (auto& [pattern, members] : by_pattern) {
    // One member with weights is enough, since the newest may still be empty.
    const auto has_weights = [&](const NumberedItem& each) {
      return holds_weights(folder, each.item);
    };
    if (members.size() > 1 && std::ranges::any_of(members, has_weights))
      series.push_back(in_order_of_numbers(std::move(members)));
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
