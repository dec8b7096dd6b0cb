// Failing closed. A reader claims each tensor or setting that it understands, and whatever nobody
// has claimed is then refused by name. known_settings.h makes such claims from a table.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

namespace stfs {

template <class Item>
class Ledger {
 public:
  struct Line {
    std::string_view name;
    Item item;
    bool is_claimed = false;
  };

  // The names outlive the ledger.
  explicit Ledger(std::vector<Line> lines) : lines_(std::move(lines)) {
    std::ranges::sort(lines_, {}, &Line::name);
  }

  // These two give the lines in the order of their names.
  std::span<const Line> lines() const { return lines_; }
  std::span<const Line> starting_with(std::string_view start) const {
    const auto start_of = [&](const Line& line) { return line.name.substr(0, start.size()); };
    return {std::ranges::lower_bound(lines_, start, {}, start_of),
            std::ranges::upper_bound(lines_, start, {}, start_of)};
  }

  // These two give null if no line has the name.
  const Item* find(std::string_view name) const {
    const auto found = std::ranges::lower_bound(lines_, name, {}, &Line::name);
    return found != lines_.end() && found->name == name ? &found->item : nullptr;
  }
  const Item* claim(std::string_view name) {
    auto line = std::ranges::lower_bound(lines_, name, {}, &Line::name);
    for (; line != lines_.end() && line->name == name; ++line) line->is_claimed = true;
    return find(name);
  }

  std::vector<Line> unclaimed() const {
    std::vector<Line> rest;
    for (const Line& line : lines_) {
      if (!line.is_claimed) rest.push_back(line);
    }
    return rest;
  }

 private:
  std::vector<Line> lines_;
};

}  // namespace stfs
