#include "catalog/edits/patch_files.h"

#include "base/file_names.h"
#include "base/limits.h"
#include "base/text.h"
#include "catalog/edits/numbers_in_text.h"
#include "catalog/edits/stored_codes.h"
#include "discover/file_name.h"
#include "format/fortran/record.h"
#include "format/npy/npy.h"
#include "view/computed_elements.h"
#include "view/splice.h"
#include "view/steps.h"
#include "view/stored_elements.h"

namespace stfs {
namespace {

std::string described(const Tensor& tensor) {
  return fmt::format("{} {}", code_of(tensor.dtype()), bracketed(tensor.layout.shape()));
}

// No component's path has a zero byte.
std::string key_of(std::string_view component, std::string_view name) {
  return (std::string(component) + '\0').append(name);
}

std::string joined(std::span<const std::string_view> file_names, char separator) {
  std::string text;
  for (const std::string_view& name : file_names) {
    if (&name != file_names.data()) text += separator;
    text += unescaped(name);
  }
  return text;
}

struct ViewFile {
  const LooseFile* file;
  ViewSpec spec;
};

// A whiteout may stand for a tensor, or for a folder of them.
void add_removed(const Catalog& catalog, const TensorsByName& names, const Folder& folder,
                 const LooseFile& mark, std::set<uint32_t>& removed) {
  if (const std::optional<uint32_t> tensor = names.find_path(mark.path)) {
    removed.insert(*tensor);
    return;
  }
  const std::string start = joined(split(mark.path, '/'), '.') + '.';
  bool has_matched = false;
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    std::string name = catalog.component_path(catalog[i]);
    std::ranges::replace(name, '/', '.');
    if (!name.append(name.empty() ? "" : ".").append(catalog[i].name()).starts_with(start))
      continue;
    removed.insert(i);
    has_matched = true;
  }
  if (has_matched || mark.removal == LooseFile::Removal::opaque) return;
  fail(EINVAL, "{} is a whiteout, but names no tensor of {}{}", folder.path_of(mark.path),
       catalog.path, catalog.suggest_name(mark.path));
}

class PatchReader {
 public:
  PatchReader(const Catalog& catalog, const Folder& folder, Catalog& owner)
      : catalog_(catalog), folder_(folder), owner_(owner) {}

  PatchTensor read_new(const LooseFile& file) {
    if (!file.is_npy() && !file.is_described()) {
      const std::string typed = unescaped(file.path.substr(0, start_of_view(file.path)));
      fail(EINVAL,
           "{} names no tensor of {}, and a new one must be NAME.npy, or have user.shape and "
           "user.dtype{}",
           folder_.path_of(file.path), catalog_.path, catalog_.suggest_name(typed));
    }
    auto [folder, name] = name_of(file);
    return {folder.empty() ? "" : unescaped(folder), std::move(name),
            Derived{read_as_it_is(file, file.is_npy())}};
  }

  // The files have an index each, and name one tensor.
  PatchTensor read_parts(const Entry& entry, std::span<const ViewFile> files) {
    const Shape shape(entry.shape().begin(), entry.shape().end());
    std::vector<Picked> picks;
    std::vector<Tensor> values;
    for (const auto& [file, spec] : files) {
      Tensor part = read_values(*file, entry, spec);
      if (is_packed(entry.dtype()))
        fail(EINVAL, "{}: a part of {} cannot be replaced; add -o dequantize",
             folder_.path_of(file->path), code_of(entry.dtype()));
      if (part.layout.count() == 0)
        fail(EINVAL, "{}: its index picks no position of {}", folder_.path_of(file->path),
             bracketed(shape));
      picks.emplace_back(shape, spec.steps);
      values.push_back(part.dtype() == entry.dtype() ? std::move(part)
                                                     : round_like(entry, std::move(part)));
    }
    const auto refuse_overlap = [&](size_t earlier, size_t later, const Shape& position) {
      fail(EINVAL, "{} and {} both give {} of {}; a position may be given only once",
           folder_.path_of(files[earlier].file->path),
           earlier == later ? "its own index" : folder_.path_of(files[later].file->path),
           bracketed(position), quote(catalog_.full_name(entry)));
    };
    return {catalog_.component_path(entry), std::string(entry.name()),
            Derived{.tensor = overlaid(entry.tensor(), std::move(picks), std::move(values),
                                       refuse_overlap),
                    .quantisation = std::string(entry.quantisation())}};
  }

  PatchTensor read_view(const LooseFile& file, const Entry& entry, const ViewSpec& spec) {
    Tensor tensor;
    if (spec.steps.empty() && spec.format == Format::npy) {
      tensor = round_like(entry, read_as_it_is(file, true));
    } else if (spec.steps.empty() && spec.format == Format::raw && file.is_described()) {
      tensor = read_as_it_is(file, false);
    } else {
      tensor = read_values(file, entry, spec);
      for (const Step& step : spec.steps) {
        if (std::holds_alternative<Transpose>(step)) tensor.layout.reverse_axes();
      }
      tensor = round_like(entry, std::move(tensor));
    }
    const std::string_view scheme = is_block_type(tensor.dtype()) ? code_of(tensor.dtype()) : "";
    return {catalog_.component_path(entry), std::string(entry.name()),
            Derived{std::move(tensor), std::string(scheme)}};
  }

  ViewSpec parse_invertible(const LooseFile& file, std::string_view suffix) const {
    std::string reason;
    try {
      ViewSpec spec = parse_view(suffix);
      if (!spec.has<Reduction>() && spec.format != Format::safetensors &&
          spec.format <= Format::txt)
        return spec;
    } catch (const Error& error) {
      if (error.code() == EINVAL) reason = fmt::format(" ({})", error.what());
    }
    fail(EINVAL,
         "{}: a patch file's name cannot end in {}{}; use raw bytes, .npy, .rec, .txt or .csv, "
         "after any index, "
         ".T, .be or conversion, as in NAME[7,:4].txt",
         folder_.path_of(file.path), quote(suffix), reason);
  }

 private:
  WeightFile& keep(WeightFile file) {
    std::ranges::move(std::exchange(file.findings, {}), std::back_inserter(owner_.findings));
    return owner_.files.emplace_back(std::move(file));
  }

  Tensor read_as_it_is(const LooseFile& loose, bool is_npy) {
    SourcePtr source = open_loose_file(folder_, loose);
    const WeightFile& file = keep(is_npy ? read_weight_file(std::move(source), false, reserve_)
                                         : read_raw_file(std::move(source), loose));
    if (file.tensors.size() != 1) fail(EINVAL, "{} is not one NumPy array", file.source->path());
    return Entry(file.tensors[0], 0).tensor();
  }

  // In the shape of the view that the file is named after.
  Tensor read_values(const LooseFile& file, const Entry& entry, const ViewSpec& spec) {
    const std::string path = folder_.path_of(file.path);
    Tensor expected;
    try {
      expected = apply_steps(entry.tensor(), spec.steps);
    } catch (const Error& error) {
      fail(error.code(), "{} is no view of {}: {}", path, quote(catalog_.full_name(entry)),
           error.what());
    }
    if (spec.format == Format::txt || spec.format == Format::csv) {
      if (entry.role() != Role::none) {
        fail(EINVAL,
             "{}: {} belongs to a quantised weight, which text cannot replace; add -o dequantize",
             path, quote(catalog_.full_name(entry)));
      }
      return read_text_values(*keep(raw_file(open_loose_file(folder_, file))).source, entry.dtype(),
                              expected.layout.shape());
    }
    if (spec.format != Format::npy && !spec.has<Conversion>())
      refuse_doubtful_dtype(file, entry, spec);
    expected.big_endian = file.is_big_endian().value_or(expected.big_endian);
    Tensor tensor = spec.format == Format::npy ? read_as_it_is(file, true)
                                               : read_bytes(file, expected, spec.format);
    if (tensor.layout.shape() != expected.layout.shape()) {
      fail(EINVAL, "{} holds {}, but that view of {} has the shape {}", path, described(tensor),
           quote(catalog_.full_name(entry)), bracketed(expected.layout.shape()));
    }
    return tensor;
  }

  // Under dtype=, such a file could have been read before the cast or after it, and its size is the
  // same.
  void refuse_doubtful_dtype(const LooseFile& file, const Entry& entry,
                             const ViewSpec& spec) const {
    const Dtype stored = entry.tensor().elements->dtype();
    if (stored == entry.dtype() || !is_conversion_target(stored) ||
        width_of(stored) != width_of(entry.dtype()) ||
        parse_dtype(file.attribute("user.dtype")) == entry.dtype())
      return;
    std::string_view stem = file.name();
    if (spec.format == Format::rec) stem.remove_suffix(4);
    if (spec.has<BigEndian>()) stem.remove_suffix(3);
    const auto named = [&](Dtype dtype) {
      return quote(fmt::format("{}.{}{}", stem, lower_case(code_of(dtype)),
                               file.name().substr(stem.size())));
    };
    fail(EINVAL, "{} could hold {} as it is stored, or {} as it is shown; call it {} or {}",
         folder_.path_of(file.path), code_of(stored), code_of(entry.dtype()), named(stored),
         named(entry.dtype()));
  }

  Tensor read_bytes(const LooseFile& loose, const Tensor& expected, Format format) {
    WeightFile& file = keep(raw_file(open_loose_file(folder_, loose)));
    const std::string& path = file.source->path();
    RecordData data{file.source.get(), 0, file.source->size()};
    try {
      if (format == Format::rec) data = read_fortran_record(file, expected.big_endian);
    } catch (const Damage& phrase) {
      fail_damaged("{} {}; expected one record of {} bytes, for {}", path, phrase.what(),
                   expected.size(), described(expected));
    }
    if (data.size != expected.size()) {
      fail(EINVAL,
           "{} has {}{}, but {} were expected, for {}; to bring another dtype, name it as in "
           "NAME.f32, and for another shape, save NAME.npy",
           path, plural(data.size, "byte"), format == Format::rec ? " in its record" : "",
           expected.size(), described(expected));
    }
    return {std::make_shared<StoredElements>(*data.storage, data.offset, expected.dtype(),
                                             Encoding{.big_endian = expected.swaps_bytes()}),
            Layout::row_major(expected.layout.shape())};
  }

  Tensor round_like(const Entry& entry, Tensor tensor) const {
    refuse_patch_of_codes(catalog_, entry, tensor);
    const std::string& path = tensor.source().path();
    try {
      if (!byte_count(entry.dtype(), tensor.layout.count()))
        fail(EINVAL, "it would not be whole bytes");
      return rounded_to(std::move(tensor), entry.dtype());
    } catch (const Error& error) {
      fail(error.code(), "{} cannot replace {}, which is {}: {}{}", path,
           quote(catalog_.full_name(entry)), code_of(entry.dtype()), error.what(),
           is_block_type(entry.dtype()) && entry.why_no_values().empty() ? "; add -o dequantize"
                                                                         : "");
    }
  }

  const Catalog& catalog_;
  const Folder& folder_;
  Catalog& owner_;
  Reserve reserve_;
};

}  // namespace

TensorsByName::TensorsByName(const Catalog& catalog) {
  positions_.reserve(catalog.size());
  for (uint32_t i = 0; i < catalog.size(); ++i) {
    const std::string& component = catalog.component_path(catalog[i]);
    const std::string_view name = catalog[i].name();
    positions_.emplace(key_of(component, name), i);
    if (is_own_file_name(name)) continue;
    if (const std::string escaped = file_name(name); was_cut(escaped))
      positions_.emplace(key_of(component, unescaped(escaped)), i);
  }
}

std::optional<uint32_t> TensorsByName::find(std::string_view component,
                                            std::string_view name) const {
  const auto found = positions_.find(key_of(component, name));
  return found == positions_.end() ? std::nullopt : std::optional(found->second);
}

// Under layout=nested the last slashes stand for dots, and the first ones end the component.
std::optional<uint32_t> TensorsByName::find_path(std::string_view path) const {
  std::vector<std::string_view> parts = split(path, '/');
  if (parts.size() > 1 && parts.back() == self_name) parts.pop_back();
  for (size_t first = parts.size(); first-- > 0;) {
    const std::string component = joined(std::span(parts).first(first), '/');
    if (const auto position = find(component, joined(std::span(parts).subspan(first), '.')))
      return position;
  }
  return std::nullopt;
}

std::optional<TensorsByName::View> TensorsByName::find_view(const LooseFile& file) const {
  const std::string_view path = file.path;
  // Without this, the new tensor `a.bias.npy` would be a malformed view of the tensor `a`.
  const bool may_be_new = file.is_npy() || file.is_described();
  std::optional<View> malformed;
  for (size_t end = path.size(); end > path.size() - file.name().size(); --end) {
    if (end < path.size() && path[end] != '.' && path[end] != '[') continue;
    const std::optional<uint32_t> tensor = find_path(path.substr(0, end));
    if (!tensor) continue;
    const View view{*tensor, path.substr(end)};
    if (view.suffix == ".safetensors") return std::nullopt;
    if (is_view_suffix(view.suffix)) return view;
    if (!malformed && !may_be_new && !classify(file.name(), "")) malformed = view;
  }
  return malformed;
}

Patch read_patch_files(const Catalog& catalog, const TensorsByName& names, const Folder& folder,
                       const LooseListing& listing) {
  if (!listing.errors.empty()) fail(EACCES, "{}", listing.errors.front());
  if (listing.has_stopped_early)
    fail(EFBIG, "the patch {} holds over {} names", folder.path(), max_loose_files);
  Patch patch;
  PatchReader reader(catalog, folder, patch.files);
  std::unordered_map<std::string, const LooseFile*> given_by;
  const auto add = [&](PatchTensor tensor, const LooseFile& file) {
    const auto [earlier, is_new] = given_by.emplace(key_of(tensor.component, tensor.name), &file);
    if (!is_new) {
      fail(EINVAL, "{} and {} both give the tensor {}; remove one of them",
           folder.path_of(earlier->second->path), folder.path_of(file.path),
           quote(tensor.full_name()));
    }
    patch.tensors.push_back(std::move(tensor));
  };
  for (const std::vector<LooseFile>* files : {&listing.files, &listing.removals}) {
    for (const LooseFile& file : *files) {
      if (!file.has_overlay_mark("metacopy") && !file.has_overlay_mark("redirect")) continue;
      fail(EINVAL,
           "{} only points into the overlay's lower folder, and holds no values; mount the overlay "
           "with metacopy=off,redirect_dir=off",
           folder.path_of(file.path));
    }
  }
  std::map<uint32_t, std::vector<ViewFile>> parts;
  for (const LooseFile& file : listing.files) {
    const std::optional<TensorsByName::View> view = names.find_view(file);
    ViewSpec spec = view ? reader.parse_invertible(file, view->suffix) : ViewSpec();
    if (spec.has<Index>()) {
      parts[view->tensor].push_back({&file, std::move(spec)});
    } else {
      add(view ? reader.read_view(file, catalog[view->tensor], spec) : reader.read_new(file), file);
    }
  }
  for (const auto& [tensor, files] : parts)
    add(reader.read_parts(catalog[tensor], files), *files.front().file);
  for (const LooseFile& mark : listing.removals)
    add_removed(catalog, names, folder, mark, patch.removed);
  // A tensor that was removed, and then written in some form, is replaced.
  std::erase_if(patch.removed, [&](uint32_t i) {
    return given_by.contains(key_of(catalog.component_path(catalog[i]), catalog[i].name()));
  });
  return patch;
}

}  // namespace stfs
