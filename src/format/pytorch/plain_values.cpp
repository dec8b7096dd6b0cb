#include "format/pytorch/saved_object.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/unicode.h"
#include "format/pickle/children.h"
#include "format/pytorch/modules.h"

namespace stfs {
namespace {

using pickle::Value;

constexpr uint64_t cost_of_entry = 64;

class Collector {
 public:
  // The file earns some of the budget by its size. The rest is borrowed from the model's pool.
  Collector(const Rebuilder& rebuilder, WeightFile& file, Pool& pool)
      : rebuilder_(rebuilder),
        metadata_(file.metadata),
        pool_(pool),
        borrowed_(pool.take(MiB)),
        budget_(std::min(borrowed_ + 64 * std::min(file.source->size(), MiB), 8 * MiB)) {}

  ~Collector() { pool_.give_back(std::min(borrowed_, budget_)); }

  // Returns whether everything fitted.
  bool collect(Value top) {
    consider(nullptr, {pickle::Kind::text, "value"}, top);
    // The queue grows as it is read.
    for (size_t next = 0; next < containers_.size();) {
      const Container& container = containers_[next++];
      if (!pay(breadth_of(container.value))) continue;
      if (is_module(container.value)) continue;
      for_each_child(container.value,
                     [&](Value key, Value child) { consider(&container, key, child); });
    }
    return is_complete_;
  }

 private:
  struct Container {
    Value value;
    const Container* parent;
    std::string name;
    size_t depth;
  };

  void consider(const Container* parent, Value key, Value value) {
    if (rebuilder_.is_tensor(value) || (!value.is_plain() && !value.is_container())) return;
    const size_t depth = parent != nullptr ? parent->depth + 1 : 0;
    if (!pay(cost_of_entry + depth)) return;
    std::string name = depth > 1 ? parent->name : "";
    append_key(name, key, depth <= 1);
    if (!pay(name.size())) {
      budget_ = 0;  // Making the name was work too.
    } else if (value.is_plain()) {
      if (pay(value.string().size())) record(std::move(name), value.to_string());
    } else if (!is_inside(value, parent)) {
      containers_.push_back({value, parent, std::move(name), depth});
    }
  }

  static bool is_inside(Value value, const Container* container) {
    for (; container != nullptr; container = container->parent) {
      if (container->value.identity() == value.identity()) return true;
    }
    return false;
  }

  // Bytes that are not text are no plain value.
  void record(std::string name, std::string text) {
    if (!is_utf8(name) || !is_utf8(text) || !names_.insert(name).second) return;
    metadata_.emplace_back(std::move(name), std::move(text));
  }

  bool pay(uint64_t cost) {
    const bool can_pay = cost <= budget_;
    if (can_pay) budget_ -= cost;
    is_complete_ = is_complete_ && can_pay;
    return can_pay;
  }

  const Rebuilder& rebuilder_;
  Metadata& metadata_;
  Pool& pool_;
  const uint64_t borrowed_;
  uint64_t budget_;
  bool is_complete_ = true;
  std::deque<Container> containers_;
  std::set<std::string> names_;
};

}  // namespace

void collect_plain_values(Value top, const Rebuilder& rebuilder, WeightFile& file,
                          Findings& findings, Pool& pool) {
  if (Collector(rebuilder, file, pool).collect(top)) return;
  findings.warn(
      "{}: it is too large to search for every plain value; metadata.json has the "
      "shallowest",
      file.source->path());
}

}  // namespace stfs
