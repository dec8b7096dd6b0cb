// Owns what pickled values point to, and charges the Budget for it. Everything is freed at once, so
// cycles and depth need no care.
#pragma once

#include <deque>

#include "base/arena.h"
#include "format/budget.h"
#include "format/pickle/value.h"

namespace stfs::pickle {

class Heap {
 public:
  explicit Heap(Budget& budget) : budget_(budget) {}

  Value string(Kind kind, std::string_view text) { return {kind, texts_.keep(text)}; }
  Value long_string(Kind kind, std::string text) {
    return {kind, long_texts_.emplace_back(std::move(text))};
  }
  Value tuple(std::span<const Value> items) { return Value(tuples_.keep(items)); }
  Object& object();
  void recycle(Object& object);  // Nothing may refer to it any more.

  // The record of a call; or, for the calls by which Python spells its own bytes and containers,
  // and NumPy its scalars, the value that is meant.
  Value call(Value callable, Value arguments);

 private:
  Value record_of(Value callable, Value arguments);
  Value bytes_from_latin1(std::string_view text);
  Value copy_of(Value container);
  Value dict_from(Value contents);

  Budget& budget_;
  Arena texts_;
  std::deque<std::string> long_texts_;
  Arena tuples_;
  std::deque<Object> objects_;
  std::vector<Object*> spares_;
};

}  // namespace stfs::pickle
