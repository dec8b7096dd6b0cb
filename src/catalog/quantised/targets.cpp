#include "catalog/quantised/targets.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"
#include "base/text.h"

namespace stfs::quantised {

// PCRE2 has Python's syntax, lookaheads included, and a limit on backtracking.
class Targets::Pattern {
 public:
  Pattern(std::string_view text, const std::string& path) : text_(text) {
    int error = 0;
    size_t place = 0;
    code_.reset(
        pcre2_compile(units_of(text), text.size(), PCRE2_ANCHORED, &error, &place, nullptr));
    if (!code_) fail_damaged("{}: the target {} is not a regular expression", path, quote(text));
  }

  bool matches(std::string_view name) const {
    const Owned<pcre2_match_data> data(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const Owned<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                            pcre2_match_context_free);
    if (!data || !limits) throw std::bad_alloc();
    pcre2_set_match_limit(limits.get(), 100'000);
    const int result =
        pcre2_match(code_.get(), units_of(name), name.size(), 0, 0, data.get(), limits.get());
    if (result < PCRE2_ERROR_NOMATCH)
      fail_damaged("the target {} takes too long to match", quote(text_));
    return result >= 0;
  }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  static PCRE2_SPTR units_of(std::string_view text) {
    return reinterpret_cast<PCRE2_SPTR>(text.data());
  }

  std::string_view text_;
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
};

Targets::Targets(json::Node groups, const std::string& path) {
  for (const auto& [name, group] : groups.members()) {
    if (!group["weights"].is_object()) continue;
    all_.push_back(group);
    for (const json::Node item : group["targets"].items()) {
      if (const std::string_view target = item.string(); target.starts_with("re:")) {
        by_pattern_[target] = {std::make_shared<Pattern>(target.substr(3), path), group};
      } else {
        by_name_[target] = group;
      }
    }
  }
}

json::Node Targets::find_group(std::string_view layer) const {
  // The layer is quantised, so the only group is its own, under whichever class's name.
  if (all_.size() == 1) return all_[0];
  if (const auto exact = by_name_.find(layer); exact != by_name_.end()) return exact->second;
  for (const auto& [text, target] : by_pattern_) {
    if (target.first->matches(layer)) return target.second;
  }
  const bool is_embedding =
      layer.substr(layer.rfind('.') + 1).starts_with("embed") && by_name_.contains("Embedding");
  const auto of_class = by_name_.find(is_embedding ? "Embedding" : "Linear");
  return of_class != by_name_.end() ? of_class->second : json::Node();
}

json::Node Targets::group_of(std::string_view layer) const {
  const json::Node group = find_group(layer);
  if (!group.exists()) fail_damaged("no entry of the config's config_groups is for this layer");
  return group;
}

}  // namespace stfs::quantised
