#include "catalog/adapters/merge.h"

#include <filesystem>

#include "base/limits.h"
#include "base/text.h"
#include "catalog/adapters/changes.h"
#include "catalog/adapters/config_changes.h"
#include "catalog/edits/sums.h"
#include "discover/file_name.h"
#include "format/formats.h"
#include "view/computed_elements.h"

namespace stfs {
namespace adapters {
namespace {

void refuse_unfit_base(const Catalog& catalog) {
  std::map<std::string, std::set<bool>> forms;  // Whether each of a folder's files is Mistral's.
  for (const Component& component : catalog.components) {
    for (const WeightFile& file : catalog.files_of(component)) {
      if (file.format != nullptr && file.format->is_whole_model) {
        fail(ENOTSUP, "{}: lora= cannot merge into GGUF, whose names and order of rows are its own",
             file.source->path());
      }
      const std::filesystem::path path = file.source->path();
      forms[component.folder->path()].insert(is_consolidated(path.stem().native()));
    }
    if (forms[component.folder->path()].size() < 2) continue;
    fail(EINVAL, "{} holds one model twice, and lora= would change only one; name that one's file",
         component.folder->path());
  }
}

// All that the adapters do to one tensor, in their order.
using ChangeList = std::vector<std::pair<const Changes*, const Change*>>;

// Of those that change any value.
std::string paths_of_adapters(const ChangeList& list) {
  std::string paths;
  for (const auto& [changes, change] : list) {
    if (changes->adapter.strength != 0 || change->whole != nullptr || change->rows ||
        change->magnitudes)
      paths += (paths.empty() ? "" : ", ") + changes->adapter.path;
  }
  return paths;
}

class Merger {
 public:
  Merger(Catalog& catalog, const EditOptions& options)
      : catalog_(catalog), options_(options), base_(catalog, options) {
    for (const ScaledSource& source : options.adapters) {
      const Changes& changes =
          changes_.emplace_back(changes_of(adapters_.emplace_back(catalog, source), base_));
      untied_.insert(changes.untied.begin(), changes.untied.end());
      for (const auto& [target, change] : changes.by_target)
        lists_[target].emplace_back(&changes, &change);
    }
  }

  void run() {
    const Ties ties = find_ties(catalog_);
    refuse_parting(ties);
    for (const auto& [target, list] : lists_) find_replacement(target, list);
    for (size_t i = 0; i < base_.parts().size(); ++i) {
      std::ranges::move(config_changes_for(base_, i, replacements_, untied_.contains(i)),
                        std::back_inserter(catalog_.config_changes));
      if (untied_.contains(i)) lists_.try_emplace(*base_.parts()[i].head);
    }
    for (const auto& [target, list] : lists_) {
      if (base_.is_kept(target)) show(target, list);
    }
    keep_tied_heads(ties);
    check_tensor_count(catalog_.path, catalog_.size());
    note_tokenizers();
    for (Adapter& adapter : adapters_) keep(adapter);
  }

 private:
  // Two names of one stored tensor may be one module, or two that only share their weight.
  void refuse_parting(const Ties& ties) const {
    for (const auto& [later, first] : ties) {
      const Part& part = base_.part_of(first);
      if (lists_.contains(later) == lists_.contains(first) || later == part.head ||
          first == part.head)
        continue;
      const Target changed = lists_.contains(later) ? later : first;
      lists_.at(changed)[0].first->adapter.refuse(
          base_.name_of(changed),
          fmt::format("it is tied to {}, of which the adapter says nothing",
                      quote(base_.name_of(changed == later ? first : later))));
    }
  }

  // A head that still follows its embedding has the same values, and stays one tensor with it.
  void keep_tied_heads(const Ties& ties) {
    for (const auto& [later, first] : ties) {
      const Part& part = base_.part_of(first);
      if (untied_.contains(base_[first].component()) || part.tie_flag() == false ||
          (later != part.head && first != part.head) || !lists_.contains(later) ||
          !lists_.contains(first)) {
        continue;
      }
      catalog_.entries[later] = catalog_[first];
      catalog_.entries[later].rename(base_[later].name());
    }
  }

  void find_replacement(Target target, const ChangeList& list) {
    for (const auto& [changes, change] : list) {
      if (change->whole == nullptr) continue;
      const Entry* entry = change->whole->entry;
      const auto [known, is_new] =
          replacements_.try_emplace(target, Replacement{&changes->adapter, entry});
      if (is_new || have_same_values(known->second.entry->tensor(), entry->tensor())) continue;
      changes->adapter.refuse(
          change->whole->name,
          fmt::format("{} replaces that tensor too, differently", known->second.adapter->path));
    }
  }

  void add_to(Sum& sum, Target target, const Changes& changes, const Change& change) const {
    const auto refuse = [&](std::string_view reason) {
      changes.adapter.refuse(base_.name_of(target), reason);
    };
    if (changes.shape_of(target) != sum.start.layout.shape())
      refuse("another adapter gives it another number of rows");
    if (change.rows && sum.replaced) refuse("another adapter has trainable tokens for it too");
    if (change.product && !sum.products.empty() &&
        sum.products[0].is_stack != change.product->is_stack)
      refuse("only one of the adapters takes it for a stack of experts");
    if (change.rows) sum.replaced = change.rows;
    // PEFT puts the strength inside DoRA's norm, so even 0 changes the weight.
    if (change.magnitudes) sum.magnitudes = change.magnitudes;
    if (changes.adapter.strength == 0) return;
    std::ranges::copy(change.addends, std::back_inserter(sum.addends));
    if (change.product) sum.products.push_back(*change.product);
  }

  // The replacement takes the name and the dtype of the tensor, unless that is a narrow float.
  void replace(Entry& entry, const Entry& replacement, const std::string& adapters) {
    const Dtype dtype = entry.dtype();
    const bool is_float = kind_of(dtype) == DtypeKind::floating;
    catalog_.derive(
        entry, {.tensor = is_float ? replacement.tensor() : rounded_to(replacement.tensor(), dtype),
                .home = &entry.home(),
                .adapters = adapters});
    if (is_conversion_target(dtype)) entry.show_as(dtype);
  }

  void show(Target target, const ChangeList& list) {
    const Part& part = base_.part_of(target);
    const bool is_tied_head = target == part.head && part.tie_flag() != false &&
                              !untied_.contains(base_[target].component());
    if (is_tied_head && !base_.is_stored(target)) return;
    Entry entry = base_[target];
    refuse_summing_codes(catalog_, entry, "lora");
    refuse_dora_with_others(target, list);
    const std::string adapters = paths_of_adapters(list);
    if (const auto replacement = replacements_.find(target); replacement != replacements_.end()) {
      if (base_.is_stored(target)) catalog_.replaced.push_back(entry);
      replace(entry, *replacement->second.entry, adapters);
    }
    Sum sum{entry.uncast_tensor()};
    for (const auto& [changes, change] : list) add_to(sum, target, *changes, *change);
    if (sum.replaced || !sum.addends.empty() || !sum.products.empty() || sum.magnitudes)
      show_sum(catalog_, entry, std::move(sum), options_, adapters);
    if (base_.is_stored(target)) {
      catalog_.entries[target] = entry;
    } else {
      catalog_.entries.push_back(entry);
    }
  }

  void refuse_dora_with_others(Target target, const ChangeList& list) const {
    const auto sums = [](const auto& each) { return each.second->adds() || each.second->rows; };
    for (const auto& [changes, change] : list) {
      if (!change->magnitudes || std::ranges::count_if(list, sums) == 1) continue;
      changes->adapter.refuse(base_.name_of(target),
                              "DoRA cannot share a tensor with another adapter; export the model "
                              "with one of them, and merge the next into that");
    }
  }

  // The tokenizer of an adapter that resized the embedding comes last, and so it counts.
  void note_tokenizers() {
    const auto resizes = [&](const Adapter& adapter) {
      return std::ranges::any_of(replacements_, [&](const auto& each) {
        return each.second.adapter == &adapter &&
               std::ranges::count(base_.part_of(each.first).embeddings, each.first) > 0 &&
               !std::ranges::equal(each.second.entry->shape(), base_[each.first].shape());
      });
    };
    for (const bool is_last : {false, true}) {
      for (const Adapter& adapter : adapters_) {
        if (adapter.config().kind != Settings::Kind::none && resizes(adapter) == is_last)
          catalog_.adapter_folders.push_back(adapter.files.components[0].folder);
      }
    }
  }

  // An adapter that lies in the model's folder is not left out after all.
  void keep(Adapter& adapter) {
    std::erase_if(catalog_.findings, [&](const Finding& finding) {
      return finding.severity == Severity::unused_file &&
             std::ranges::count(adapter.files.sources(), finding.file, &Source::path) > 0;
    });
    const auto changes_a_tensor = [&](const auto& each) {
      return base_.is_kept(each.first) && std::ranges::any_of(each.second, [&](const auto& change) {
               return &change.first->adapter == &adapter;
             });
    };
    const auto is_same = [&](const Adapter& other) {
      return other.path == adapter.path && other.strength == adapter.strength;
    };
    Findings findings(catalog_.findings, false);
    if (std::ranges::none_of(lists_, changes_a_tensor))
      findings.warn("lora={} changes none of the tensors that the filters keep", adapter.path);
    if (&*std::ranges::find_if(adapters_, is_same) != &adapter)
      findings.warn("lora={} is given twice, and so it is merged twice", adapter.path);
    for (const Finding& finding : adapter.files.findings) {
      if (finding.severity == Severity::warning) catalog_.findings.push_back(finding);
    }
    catalog_.patches.push_back(std::move(adapter.files));
  }

  Catalog& catalog_;
  const EditOptions& options_;
  BaseModel base_;
  std::list<Adapter> adapters_;
  std::list<Changes> changes_;
  std::map<Target, ChangeList> lists_;
  std::map<Target, Replacement> replacements_;
  std::set<uint16_t> untied_;
};

}  // namespace
}  // namespace adapters

void set_adapters_aside(Catalog& catalog) {
  const std::set<const Source*> files = adapter_files(catalog);
  std::erase_if(catalog.entries, [&](const Entry& entry) { return files.contains(&entry.home()); });
  if (catalog.entries.empty() && !files.empty()) {
    fail(EINVAL, "{} is itself an adapter; name the base model, and give the adapter to lora=",
         catalog.path);
  }
  for (const Source* file : catalog.sources()) {
    if (!files.contains(file)) continue;
    catalog.findings.push_back(
        {.severity = Severity::unused_file,
         .text = file->path() + " is left out, as it is an adapter that no lora= names",
         .file = file->path()});
  }
}

Catalog merge_adapters(Catalog catalog, const EditOptions& options) {
  if (catalog.size() == 0)
    fail(EINVAL, "{} holds no tensor to merge an adapter into", catalog.path);
  adapters::refuse_unfit_base(catalog);
  adapters::Merger(catalog, options).run();
  return catalog;
}

}  // namespace stfs
