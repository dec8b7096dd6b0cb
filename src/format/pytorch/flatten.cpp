#include "format/pytorch/saved_object.h"

#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/hash_index.h"
#include "base/limits.h"
#include "base/text.h"
#include "format/pickle/children.h"
#include "format/pytorch/modules.h"
#include "format/pytorch/rank_share.h"
#include "format/pytorch/torch_tensor.h"
#include "format/pytorch/unshown.h"

namespace stfs {
namespace {

using pickle::Kind;
using pickle::Value;

constexpr std::string_view bare_tensor_name = "tensor";
constexpr uint64_t cost_of_mounted_tensor = 128;

// A tensor, or a container with only those children that lead to tensors. Containers are shared, so
// a few outlines can stand for very many names.
struct Outline {
  struct Branch {
    Value key;
    const Outline* outline;
  };

  const StoredTensor* tensor = nullptr;
  const TorchQuantisation* quantisation = nullptr;
  const RankShare* share = nullptr;
  std::vector<Branch> branches;
  uint64_t tensors = 0;
  uint64_t name_bytes = 0;  // Of all names from here down.
  size_t height = 0;
};

// Makes the outline of a pickled object, and reports what is wrong with its tensors.
class Outliner {
 public:
  Outliner(Rebuilder& rebuilder, Budget& budget, WeightFile& file, Findings& findings)
      : rebuilder_(rebuilder), budget_(budget), file_(file), findings_(findings) {}

  // Null if no tensor can be shown. A container counts as empty while it is being examined, which
  // ends every cycle.
  const Outline* outline_of(Value value) {
    const bool is_tensor = rebuilder_.is_tensor(value);
    if (!is_tensor && !value.is_container()) return nullptr;
    const void* identity = value.identity();
    if (identity != nullptr) {
      const auto [known, is_new] = known_.try_emplace(identity);
      if (!is_new) return known->second;
    }
    const Outline* outline = is_tensor ? examine_tensor(value) : examine_container(value);
    if (identity != nullptr) known_[identity] = outline;
    return outline;
  }

  // The name of the first tensor that was left out, and why. Empty if none was.
  const std::string& first_omission() const { return first_omission_; }

 private:
  const Outline* examine_tensor(Value value) {
    try {
      if (const Value call = Rebuilder::distributed_call(value); call.is_container())
        return examine_share(value, call);
      TorchTensor claimed = rebuilder_.rebuild(value);
      if (claimed.shape.size() > max_rank) check_rank(path(), name(), claimed.shape.size());
      const std::optional<Value> quantiser = claimed.quantiser;
      const StoredTensor& tensor = tensors_.emplace_back(place(std::move(claimed), file_.arena));
      Outline& outline = outlines_.emplace_back(Outline{.tensor = &tensor, .tensors = 1});
      if (quantiser) {
        budget_.spend(KiB);
        outline.quantisation =
            &quantisations_.emplace_back(read_quantiser(*quantiser, rebuilder_, file_.arena));
      }
      return &outline;
    } catch (const Unsupported& error) {
      leave_out(error.what());
    } catch (const Damage& error) {
      budget_.spend(KiB);
      findings_.damage("{}: tensor {} {}; download or save the file again", path(), quote(name()),
                       error.what());
    }
    return nullptr;
  }

  const Outline* examine_share(Value value, Value call) {
    value.object()->is_accounted_for = true;
    const RankShare& share =
        shares_.emplace_back(read_rank_share(call, rebuilder_, budget_, file_.arena));
    const StoredTensor& stand_in =
        tensors_.emplace_back(StoredTensor{.storage = file_.source.get()});
    return &outlines_.emplace_back(Outline{.tensor = &stand_in, .share = &share, .tensors = 1});
  }

  const Outline* examine_container(Value container) {
    check_nesting(path(), keys_.size() + 1);
    Outline outline;
    pay_for(container);
    const auto add = [&](Value key, Value child) { add_branch(outline, key, child); };
    if (const Value attributes = module_attributes(container); attributes.is(Kind::object)) {
      for_each_in_state_dict(attributes, add);
    } else if (const Value original = compiled_module(container); original.is_container()) {
      add({Kind::text, compiled_module_key}, original);
    } else {
      for_each_child(container, add);
      if (outline.tensors > 0 && has_key_without_name(container)) warn_of_numbered_keys();
    }
    return outline.tensors > 0 ? &outlines_.emplace_back(std::move(outline)) : nullptr;
  }

  void add_branch(Outline& parent, Value key, Value child) {
    keys_.push_back(key);
    const Outline* outline = outline_of(child);
    if (outline != nullptr) check_nesting(path(), keys_.size() + outline->height);
    keys_.pop_back();
    if (outline == nullptr) return;

    std::string spelled;
    append_key(spelled, key, false);
    budget_.spend(spelled.size());
    parent.branches.push_back({key, outline});
    parent.height = std::max(parent.height, outline->height + 1);
    parent.tensors += outline->tensors;
    parent.name_bytes += outline->name_bytes + outline->tensors * spelled.size();
    check_tensor_count(path(), parent.tensors);
    check_header_size(path(), "list of tensor names", parent.name_bytes);
  }

  // Visits what state_dict() would, and warns of the module's other tensors.
  void for_each_in_state_dict(Value attributes, pickle::ChildVisitor visit) {
    const Value transient = attributes.find("_non_persistent_buffers_set");
    pay_for(transient);
    std::set<std::string_view> transient_names;
    for (const Value& name : transient.items()) {
      budget_.spend(name.string().size());
      transient_names.insert(name.string());
    }
    const auto pass_over = [&](Value key, Value child) {
      if (!rebuilder_.is_tensor(child)) return;
      keys_.push_back(key);
      leave_out("is not in its module's state_dict()");
      rebuilder_.account_for(child);
      keys_.pop_back();
    };
    for (const std::string_view group : module_groups) {
      const Value members = attributes.find(group);
      pay_for(members);
      for_each_child(members, [&](Value key, Value child) {
        const bool is_transient = group == "_buffers" && transient_names.contains(key.string());
        is_transient ? pass_over(key, child) : visit(key, child);
      });
    }
    for_each_child(attributes, pass_over);
  }

  void warn_of_numbered_keys() {
    budget_.spend(KiB);
    findings_.warn(
        "{}: some keys {} are objects that have no name, so the numbers in their place are only "
        "their positions",
        path(), keys_.empty() ? "at the top" : "in " + quote(name()));
  }

  void leave_out(std::string_view reason) {
    budget_.spend(KiB);
    const std::string quoted = quote(name());
    findings_.omit_tensor(name(), "{}: tensor {} is left out: it {}", path(), quoted, reason);
    if (first_omission_.empty()) first_omission_ = fmt::format("{} {}", quoted, reason);
  }

  void pay_for(Value container) { budget_.spend(breadth_of(container) * sizeof(Value)); }

  // The current tensor's name, cut to what a message would show.
  std::string name() {
    std::string text(keys_.empty() ? bare_tensor_name : "");
    for (size_t i = 0; i < keys_.size() && text.size() < KiB; ++i)
      append_key(text, keys_[i], i == 0);
    budget_.spend(text.size());
    return text;
  }

  const std::string& path() const { return file_.source->path(); }

  Rebuilder& rebuilder_;
  Budget& budget_;
  WeightFile& file_;
  Findings& findings_;
  std::vector<Value> keys_;
  std::unordered_map<const void*, const Outline*> known_;
  std::deque<Outline> outlines_;
  std::deque<StoredTensor> tensors_;
  std::deque<TorchQuantisation> quantisations_;
  std::deque<RankShare> shares_;
  std::string first_omission_;
};

// Gives each tensor of an outline every name that it has.
class Naming {
 public:
  Naming(WeightFile& file, Budget& budget, Findings& findings)
      : file_(file), budget_(budget), findings_(findings) {}

  void name_all(const Outline& top) {
    file_.tensors.reserve(top.tensors);
    by_name_ = HashIndex(top.tensors);
    name_ = top.tensor != nullptr ? bare_tensor_name : "";
    walk(top, true);
    std::erase_if(file_.tensors, [](const StoredTensor& t) { return t.storage == nullptr; });
  }

 private:
  void walk(const Outline& outline, bool is_top) {
    if (outline.tensor != nullptr) return add(outline);
    const size_t length = name_.size();
    for (const Outline::Branch& branch : outline.branches) {
      append_key(name_, branch.key, is_top);
      walk(*branch.outline, false);
      name_.resize(length);
    }
  }

  void add(const Outline& leaf) {
    const StoredTensor& tensor = *leaf.tensor;
    std::vector<StoredTensor>& named = file_.tensors;
    const auto same_name = [&](uint32_t i) { return named[i].name == name_; };
    const auto earlier = by_name_.insert(random_hash(name_), named.size(), same_name);
    if (!earlier) {
      named.emplace_back(tensor).name = file_.arena.keep(name_);
      originals_.push_back(&tensor);
      if (leaf.quantisation != nullptr)
        file_.quantisations.emplace_back(*leaf.quantisation).name = named.back().name;
      if (leaf.share != nullptr) {
        budget_.spend(256 * (1 + leaf.share->pieces.size()));
        file_.shares.emplace(named.back().name, *leaf.share);
      }
      return;
    }
    // Dicts with attribute access hold each value twice, under the same key.
    if (originals_[*earlier] == &tensor || named[*earlier].storage == nullptr) return;
    findings_.damage(
        "{}: two tensors are both named {}, once their keys are joined with dots; "
        "save them under other keys",
        file_.source->path(), quote(name_));
    named[*earlier].storage = nullptr;
  }

  WeightFile& file_;
  Budget& budget_;
  Findings& findings_;
  std::string name_;
  HashIndex by_name_;
  std::vector<const StoredTensor*> originals_;
};

}  // namespace

void flatten(Value top, Rebuilder& rebuilder, Budget& budget, WeightFile& file,
             Findings& findings) {
  const std::string& path = file.source->path();
  Outliner outliner(rebuilder, budget, file, findings);
  if (const Outline* outline = outliner.outline_of(top)) {
    budget.spend(outline->tensors * cost_of_mounted_tensor + outline->name_bytes);
    Naming(file, budget, findings).name_all(*outline);
  }
  if (findings.saw_damage()) return;

  std::string omission = outliner.first_omission();
  const std::string hidden = report_unshown(top, rebuilder, budget, path, findings);
  if (omission.empty()) omission = hidden;
  if (const uint64_t unused = rebuilder.unused_storages(); unused > 0) {
    const std::string rest =
        fmt::format("it has {} where no name leads{}", plural(unused, "more tensor"),
                    omission.empty() ? "" : ", or inside a tensor that is left out");
    if (omission.empty()) {
      findings.omit("{}: something is left out: {}", path, rest);
      omission = rest;
    } else {
      findings.note_unused("{}: something is left out: {}", path, rest);
    }
  }
  if (!file.tensors.empty()) return;
  if (!omission.empty()) fail_damaged("{}: none of its tensors can be shown: {}", path, omission);
  findings.warn("{} holds no tensors", path);
}

}  // namespace stfs
