#include "catalog/gguf_parts.h"

#include <filesystem>
#include <set>

#include "base/text.h"
#include "discover/file_name.h"

namespace stfs {

void check_parts(std::span<const WeightFile> files, Findings& findings) {
  const auto first =
      std::ranges::find_if(files, [](const WeightFile& f) { return f.part.has_value(); });
  if (first == files.end()) return;
  const FilePart& set = *first->part;
  const std::string& first_path = first->source->path();

  std::set<uint64_t> numbers;
  uint64_t tensors = 0;
  bool is_sound = true;
  for (const WeightFile& file : files) {
    is_sound &= file.source && !has_finding(file.findings, Severity::damage);
    tensors += file.tensors.size();
    if (!file.source) continue;
    if (file.part && file.part->count == set.count && file.part->number < set.count &&
        file.part->tensors_in_all == set.tensors_in_all && numbers.insert(file.part->number).second)
      continue;
    findings.damage("{} is not another of the {} parts that {} speaks of; download them all again",
                    file.source->path(), set.count, first_path);
    is_sound = false;
  }

  // Where the names tell how many there are, those that are missing have been reported by name.
  const auto numbering = numbering_of(std::filesystem::path(first_path).filename());
  if (files.size() < set.count && (!numbering || numbering->total != set.count)) {
    findings.damage(
        "{} is part {} of {}, and the others are missing; put them in one folder, with names that "
        "end like -00001-of-{:05}.gguf",
        first_path, set.number + 1, set.count, set.count);
  } else if (is_sound && files.size() == set.count &&
             set.tensors_in_all.value_or(tensors) != tensors) {
    findings.damage("{} says that its parts hold {}, but they hold {}; download them all again",
                    first_path, plural(*set.tensors_in_all, "tensor"), tensors);
  }
}

}  // namespace stfs
