#include "model/catalog.h"

#include <fnmatch.h>

#include <algorithm>
#include <clocale>

#include "base/checked.h"
#include "base/error.h"
#include "base/hash_index.h"
#include "base/text.h"

namespace stfs {
namespace {

// While it lives, `?` and `[...]` in a glob match characters on this thread, whatever the locale.
class Utf8Locale {
 public:
  ~Utf8Locale() {
    uselocale(previous_);
    if (utf8_ != nullptr) freelocale(utf8_);
  }

 private:
  locale_t utf8_ = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t previous_ = uselocale(utf8_);
};

bool matches_any(const std::vector<std::string>& globs, const std::string& name) {
  return std::any_of(globs.begin(), globs.end(), [&](const std::string& glob) {
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  });
}

bool looks_quantised(const StoredTensor& tensor) {
  const DtypeKind kind = kind_of(tensor.dtype);
  if (bits_of(tensor.dtype) <= 8 && (kind == DtypeKind::floating || kind == DtypeKind::opaque))
    return true;
  if (kind != DtypeKind::signed_integer && kind != DtypeKind::unsigned_integer) return false;
  // Integers alone mean nothing: position ids, masks and step counters are integers too.
  const std::string_view last = tensor.name.substr(tensor.name.rfind('.') + 1);
  return last.find("weight") != last.npos || last.ends_with("blocks") || last == "qzeros" ||
         (tensor.dtype == Dtype::i8 && tensor.rank >= 2);
}

}  // namespace

Catalog::Catalog(Checkpoint checkpoint, TreeOptions options)
    : checkpoint_(std::move(checkpoint)), options_(std::move(options)) {
  if (is_filtered()) filter();
  if (!options_.strip.empty()) strip();
  if (options_.dtype) warn_if_quantised();
  add_up();
}

Dtype Catalog::dtype(uint32_t index) const {
  const Dtype own = stored(index).dtype;
  return is_conversion_target(own) ? options_.dtype.value_or(own) : own;
}

uint64_t Catalog::bytes(uint32_t index) const {
  const std::optional<uint64_t> bytes = byte_count(dtype(index), stored(index).shape());
  if (bytes) return *bytes;
  fail(EFBIG, "{}: the size of tensor {} as {} overflows; leave it out with exclude=",
       source(index).path(), quote(stored(index).name), code_of(dtype(index)));
}

Tensor Catalog::tensor(uint32_t index) const {
  const StoredTensor& own = stored(index);
  Tensor tensor{own.storage, own.offset, own.dtype, own.encoding, own.layout()};
  if (dtype(index) != own.dtype) tensor.convert_to(dtype(index));
  return tensor;
}

std::string Catalog::full_name(uint32_t index) const {
  return full_name(stored(index));
}

std::string Catalog::full_name(const StoredTensor& tensor) const {
  const std::string& component = checkpoint_.components[tensor.component].path;
  return (component.empty() ? "" : component + '/').append(tensor.name);
}

std::string Catalog::summary() const {
  return fmt::format("{}, {} parameters, {}", plural(size(), "tensor"),
                     human_count(totals_.elements), human_bytes(totals_.bytes));
}

timespec Catalog::modified() const {
  timespec newest = checkpoint_.files.front().source->modified();
  for (const WeightFile& file : checkpoint_.files) {
    const timespec time = file.source->modified();
    if (std::pair(time.tv_sec, time.tv_nsec) > std::pair(newest.tv_sec, newest.tv_nsec))
      newest = time;
  }
  return newest;
}

void Catalog::filter() {
  const uint32_t before = size();
  const std::string example = before > 0 ? ", such as " + quote(full_name(0)) : "";
  const Utf8Locale locale;
  std::erase_if(checkpoint_.tensors, [&](const StoredTensor& tensor) {
    std::string name = full_name(tensor);
    std::replace(name.begin(), name.end(), '\0', '\1');  // fnmatch would stop there.
    return (!options_.include.empty() && !matches_any(options_.include, name)) ||
           matches_any(options_.exclude, name);
  });
  if (size() == 0) {
    fail(EINVAL, "{}: include= and exclude= keep none of its {}; a glob must match a whole name{}",
         checkpoint_.path, plural(before, "tensor"), example);
  }
}

void Catalog::strip() {
  HashIndex seen(size());
  bool found_prefix = false;
  for (uint32_t i = 0; i < size(); ++i) {
    StoredTensor& tensor = checkpoint_.tensors[i];
    if (tensor.name.starts_with(options_.strip)) {
      tensor.name.remove_prefix(options_.strip.size());
      found_prefix = true;
    }
    const auto same_name = [&](uint32_t other) {
      return stored(other).name == tensor.name && stored(other).component == tensor.component;
    };
    if (seen.insert(random_hash(tensor.name, tensor.component), i, same_name)) {
      fail(EINVAL, "{}: strip= would give {} the name of tensor {}; exclude= one of them",
           checkpoint_.path, quote(options_.strip + std::string(tensor.name)), quote(full_name(i)));
    }
  }
  if (!found_prefix) {
    checkpoint_.warnings.push_back(
        fmt::format("{}: strip= changes nothing, as no name starts with {}", checkpoint_.path,
                    quote(options_.strip)));
  }
}

void Catalog::warn_if_quantised() {
  const auto found =
      std::find_if(checkpoint_.tensors.begin(), checkpoint_.tensors.end(), looks_quantised);
  if (found == checkpoint_.tensors.end()) return;
  checkpoint_.warnings.push_back(fmt::format(
      "{} is quantised ({} is {}): dtype= leaves such weights alone, but converts their scales",
      checkpoint_.path, quote(full_name(*found)), code_of(found->dtype)));
}

void Catalog::add_up() {
  for (uint32_t i = 0; i < size(); ++i) {
    const uint64_t elements = element_count(stored(i).shape()).value();
    totals_.elements = checked_add(totals_.elements, elements).value_or(max_size);
    totals_.bytes = checked_add(totals_.bytes, bytes(i)).value_or(max_size);
  }
}

}  // namespace stfs
