#include "discover/folder_rules.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"

namespace stfs {
namespace {

// Projectors, calibration sums and draft models: GGUF files that lie beside a model.
bool is_accessory(const Selection& selection) {
  const std::string name = lower_case(selection.sets[0].name);
  const auto is_in_name = [&](std::string_view mark) { return name.find(mark) != name.npos; };
  const auto starts_name = [&](std::string_view mark) { return name.starts_with(mark); };
  // Models have the other marks in their names too, as in model-imatrix-Q4_K_M.
  return is_in_name("mmproj") || name.ends_with("imatrix") ||
         std::ranges::any_of(std::array{"imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"},
                             starts_name);
}

bool is_model(const Selection& selection) {
  return !is_accessory(selection);
}

// Tags have underscores in them, so Q4_K is not a tag of model-Q4_K_M.
bool has_tag(const Selection& selection, std::string_view tag) {
  const std::string text =
      lower_case(fmt::format("/{}/{}/", selection.component.path, selection.sets[0].name));
  const std::string wanted = lower_case(tag);
  for (size_t at = text.find(wanted, 1); at != text.npos; at = text.find(wanted, at + 1)) {
    if (is_one_of(text.substr(at - 1, 1), {"/", "-", ".", "_"}) &&
        is_one_of(text.substr(at + wanted.size(), 1), {"/", "-", "."}))
      return true;
  }
  return false;
}

bool looks_like_tag(std::string_view word) {
  const size_t digit = word.find_first_of("0123456789");
  return word == "ud" ||
         (digit != word.npos &&
          is_one_of(word.substr(0, digit), {"q", "iq", "tq", "f", "bf", "fp", "mxfp", "nvfp"}));
}

// What the quantisations of one model have in common.
std::string without_tag(const Selection& selection) {
  std::string name = lower_case(selection.sets[0].name);
  std::ranges::replace(name, '.', '-');
  std::string rest;
  for (const std::string_view word : split(name, '-')) {
    if (!looks_like_tag(word)) rest.append(word).append("-");
  }
  return rest;
}

}  // namespace

bool keep_quantisation(std::vector<Selection>& selections, std::string_view tag) {
  const auto is_picked = [&](const Selection& each) {
    return is_model(each) && has_tag(each, tag);
  };
  const auto is_dropped = [&](const Selection& each) {
    return is_model(each) && !has_tag(each, tag);
  };
  const auto picked = tag.empty() ? selections.end() : std::ranges::find_if(selections, is_picked);
  if (picked == selections.end()) return false;
  for (const Selection& other : selections) {
    if (!is_dropped(other) || without_tag(other) != without_tag(*picked)) continue;
    for (const std::string& file : other.sets[0].files)
      picked->twins.push_back(other.component.folder->path_of(file));
  }
  std::erase_if(selections, is_dropped);
  return true;
}

void name_quantisations(std::vector<Selection>& selections, bool was_picked) {
  const bool has_one_model = std::ranges::count_if(selections, is_model) == 1;
  std::map<std::string, size_t> models_in;  // By subfolder.
  for (const Selection& each : selections) models_in[each.component.path] += is_model(each) ? 1 : 0;

  for (Selection& each : selections) {
    std::string& path = each.component.path;
    const FileSet& set = each.sets[0];
    if (is_model(each) && has_one_model && was_picked) {
      path.clear();
    } else if (path.empty()) {
      // A subfolder may have the name that a file would give.
      if (!has_one_model || is_accessory(each))
        path = models_in.contains(set.name) ? set.files[0] : set.name;
    } else if (models_in[path] > 1 || is_accessory(each)) {
      path += '/' + set.name;
    }
  }
}

}  // namespace stfs
