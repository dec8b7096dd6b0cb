// Reads pickles of protocols 1 to 5 as data. It imports nothing and calls nothing.
// ../pytorch/reader.h shows where this fits.
#pragma once

#include <vector>

#include "base/limits.h"
#include "format/budget.h"
#include "format/pickle/heap.h"
#include "io/cursor.h"

namespace stfs::pickle {

// A class of which a pickle has very many instances. Each becomes a tuple of these attributes, in a
// tenth of the memory. An instance that has any other attribute, or is shared early, stays an
// Object.
struct CompactClass {
  static constexpr size_t most_attributes = 4;

  std::string_view name;
  std::span<const std::string_view> attributes;
};

// One for each file. Its values last as long as it does.
class Unpickler {
 public:
  // The arguments are passed to its Budget.
  Unpickler(const Source& source, uint64_t stored_size, Reserve& reserve)
      : budget_(source, stored_size, reserve) {}

  // For a file that is one long pickle, which is then exempt from the limit on headers.
  Unpickler(const Source& source, Reserve& reserve, std::span<const CompactClass> compact)
      : budget_(source, reserve), max_size_(source.size()), compact_(compact) {}

  // Reads one pickle, and leaves `input` just after it. Throws Damage if it is malformed.
  Value load(Cursor& input);

  // Every reference to something outside the pickles, wherever in them it was.
  const std::vector<Value>& persistent_ids() const { return persistent_ids_; }

  uint64_t bytes_read() const { return bytes_read_; }
  Budget& budget() { return budget_; }

 private:
  Budget budget_;
  uint64_t max_size_ = max_header_size;
  std::span<const CompactClass> compact_;
  Heap heap_{budget_};
  std::vector<Value> persistent_ids_;
  uint64_t bytes_read_ = 0;
};

}  // namespace stfs::pickle
