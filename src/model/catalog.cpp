#include "model/catalog.h"

#include "base/checked.h"
#include "base/text.h"

namespace stfs {

std::string Totals::summary() const {
  return fmt::format("{}, {} parameters, {}", plural(tensors, "tensor"), human_count(elements),
                     human_bytes(bytes));
}

void Catalog::derive(Entry& entry, Tensor tensor, std::string quantisation) {
  tensor.size();  // Fails here if it overflows, so that `Entry::bytes` never does.
  entry = Entry(entry.name(), entry.component(),
                derived.emplace_back(Derived{std::move(tensor), std::move(quantisation)}));
}

std::string Catalog::full_name(const Entry& entry) const {
  const std::string& component = component_path(entry);
  return (component.empty() ? "" : component + '/').append(entry.name());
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

}  // namespace stfs
