#include "catalog/catalog.h"

#include <map>

#include "base/checked.h"
#include "base/hash_index.h"
#include "base/spelling.h"
#include "base/text.h"
#include "format/formats.h"

namespace stfs {

std::string Totals::summary() const {
  return fmt::format("{}, {} parameters, {}", plural(tensors, "tensor"), human_count(elements),
                     human_bytes(bytes));
}

void Catalog::derive(Entry& entry, Derived made) {
  made.tensor.size();  // Fails here if it overflows, so that `Entry::bytes` never does.
  entry = Entry(entry.name(), entry.component(), derived.emplace_back(std::move(made)));
}

std::vector<const WeightFile*> Catalog::files_and_patches() const {
  std::vector<const WeightFile*> all;
  all.reserve(files.size());
  for (const WeightFile& file : files) all.push_back(&file);
  for (const Catalog& patch : patches)
    std::ranges::copy(patch.files_and_patches(), std::back_inserter(all));
  return all;
}

uint16_t Catalog::component_of(const WeightFile& file) const {
  const auto ends_after_it = [&](const Component& each) {
    return &file < files.data() + each.first_file + each.file_count;
  };
  return std::ranges::find_if(components, ends_after_it) - components.begin();
}

std::string Catalog::suggest_name(std::string_view typed) const {
  NearestNames nearest(typed);
  for (const Entry& entry : entries) nearest.offer(full_name(entry));
  return nearest.suggestion();
}

std::string Catalog::full_name(const Entry& entry) const {
  const std::string& component = component_path(entry);
  return (component.empty() ? "" : component + '/').append(entry.name());
}

std::vector<std::string> Catalog::unknown_values() const {
  struct Group {
    const Entry* first;
    uint64_t count = 0;
  };
  std::map<std::string, Group> by_reason;
  for (const Entry& entry : entries) {
    if (std::string reason = entry.why_no_values(); !reason.empty())
      ++by_reason.try_emplace(std::move(reason), Group{&entry}).first->second.count;
  }
  std::vector<std::string> sentences;
  sentences.reserve(by_reason.size());
  for (const auto& [reason, group] : by_reason) {
    sentences.push_back(fmt::format(
        "the values of {}{} are unknown: {}", quote(full_name(*group.first)),
        group.count > 1 ? " and " + plural(group.count - 1, "more tensor") : "", reason));
  }
  return sentences;
}

Totals Catalog::add_up() const {
  Totals totals{size()};
  for (const Entry& entry : entries) {
    totals.elements = checked_add(totals.elements, entry.count()).value_or(max_size);
    totals.bytes = checked_add(totals.bytes, entry.bytes()).value_or(max_size);
  }
  return totals;
}

std::vector<const Source*> Catalog::sources() const {
  std::vector<const Source*> all;
  all.reserve(files.size());
  for (const WeightFile& file : files) all.push_back(file.source.get());
  return all;
}

timespec Catalog::modified() const {
  timespec newest = files.front().source->modified();
  for (const WeightFile& file : files) newest = later_of(newest, file.source->modified());
  return newest;
}

Ties find_ties(const Catalog& catalog) {
  Ties ties;
  HashIndex seen(catalog.size());
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const Entry& entry = catalog[i];
    if (entry.count() == 0) continue;  // Empty tensors share an offset by chance.
    const auto is_identical = [&](uint32_t other) {
      return catalog[other].component() == entry.component() &&
             catalog[other].is_identical_to(entry);
    };
    if (const auto first = seen.insert(entry.identity_hash(), i, is_identical)) {
      ties.emplace_hint(ties.end(), i, *first);
    }
  }
  return ties;
}

}  // namespace stfs
