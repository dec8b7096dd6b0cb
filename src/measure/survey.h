// A pass over many tensors on every core, in bounded memory. Large tensors are cut into parts and
// small ones run side by side; the results do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "runtime/parallel.h"

namespace stfs {

// Some of the numbers of one item.
struct SurveyPart {
  size_t item;
  uint64_t first;
  uint64_t count;
  bool is_last;
};

// `measure` is called from any thread. An item's parts are joined in order, with `Result::append`,
// and `finish` gets every item in order, on the calling thread.
template <class Result>
void survey(size_t item_count, FunctionRef<uint64_t(size_t)> size_of,
            FunctionRef<Result(const SurveyPart&)> measure,
            FunctionRef<void(size_t, const Result&)> finish) {
  constexpr uint64_t part_size = uint64_t{1} << 23;
  constexpr size_t parts_at_once = 4096;

  std::vector<SurveyPart> parts;
  Result total{};
  const auto run_parts = [&] {
    std::vector<Result> results(parts.size());
    parallel_for(parts.size(), [&](size_t i) { results[i] = measure(parts[i]); });
    for (size_t i = 0; i < parts.size(); ++i) {
      total.append(results[i]);
      if (parts[i].is_last) finish(parts[i].item, std::exchange(total, {}));
    }
    parts.clear();
  };

  for (size_t item = 0; item < item_count; ++item) {
    const uint64_t size = size_of(item);
    uint64_t first = 0;
    do {
      const uint64_t count = std::min(part_size, size - first);
      parts.push_back({item, first, count, first + count == size});
      first += count;
      if (parts.size() == parts_at_once) run_parts();
    } while (first < size);
  }
  run_parts();
}

}  // namespace stfs
