#include "distributed/dcp_metadata.h"

#include "base/checked.h"
#include "base/hash_index.h"
#include "base/text.h"
#include "format/pickle/children.h"
#include "format/pickle/unpickler.h"

namespace stfs {
namespace {

using pickle::CompactClass;
using pickle::Kind;
using pickle::Value;

constexpr auto chunk_fields = std::to_array<std::string_view>({"offsets", "sizes"});
constexpr auto index_fields = std::to_array<std::string_view>({"fqn", "offset", "index"});
constexpr auto info_fields =
    std::to_array<std::string_view>({"relative_path", "offset", "length", "transform_descriptors"});

constexpr CompactClass chunk_class{"torch.distributed.checkpoint.metadata.ChunkStorageMetadata",
                                   chunk_fields};
constexpr CompactClass index_class{"torch.distributed.checkpoint.metadata.MetadataIndex",
                                   index_fields};
constexpr CompactClass info_class{"torch.distributed.checkpoint.filesystem._StorageInfo",
                                  info_fields};
constexpr std::array compact_classes{chunk_class, index_class, info_class};

class MetadataReader {
 public:
  MetadataReader(const Source& source, Reserve& reserve)
      : source_(source), unpickler_(source, reserve, compact_classes) {}

  void read(FunctionRef<void(const DcpListing&)> visit) {
    Cursor input(source_, 0, source_.size());
    const Value top = unpickler_.load(input);
    source_.verify();
    const Value entries = top.attribute("state_dict_metadata");
    if (!top.type().ends_with(".Metadata") || !entries.is(Kind::object))
      refuse("is not the metadata of torch.distributed.checkpoint");
    check_tensor_count(source_.path(), entries.entries().size());
    index_locations(top.attribute("storage_data"));
    for (const auto& [name, facts] : top.attribute("mcore_data").entries()) {
      const Value shape = look_up(facts, "nd_reformulated_orig_global_shape");
      if (shape.is_container()) true_shapes_.emplace(name.string(), shape);
    }
    for (const auto& [name, entry] : entries.entries()) visit(listing_of(name, entry));
  }

 private:
  using Fields = std::array<Value, CompactClass::most_attributes>;

  const DcpListing& listing_of(Value name, Value entry) {
    if (!name.is_string()) refuse("has a name that is not text");
    unpickler_.budget().spend(name.string().size() + breadth_of(entry));
    listing_ = {.name = name.string(),
                .is_tensor = entry.type().ends_with(".TensorStorageMetadata")};
    const uint64_t name_hash = random_hash(listing_.name);
    if (!listing_.is_tensor) {
      if (!entry.type().ends_with(".BytesStorageMetadata"))
        refuse(fmt::format("lists {} as a {}", quote(listing_.name), quote(entry.type())));
      listing_.chunks.push_back({.location = find_location(name_hash, {})});
      return listing_;
    }

    const Value properties = entry.attribute("properties");
    const Value state = properties.is(Kind::object) ? properties.object()->state : Value();
    listing_.dtype = (state.is(Kind::tuple) ? state[0] : look_up(state, "dtype")).global();
    append_numbers(entry.attribute("size"), listing_.shape);
    if (const auto found = true_shapes_.find(listing_.name); found != true_shapes_.end())
      append_numbers(found->second, listing_.true_shape.emplace());

    const std::span<const Value> chunks = entry.attribute("chunks").items();
    check_piece_count(source_.path(), chunk_count_ += chunks.size());
    const size_t rank = listing_.shape.size();
    unpickler_.budget().spend(chunks.size() * rank * sizeof(Interval));
    numbers_.clear();
    numbers_.reserve(2 * rank * chunks.size() + max_rank);
    for (const Value& chunk : chunks) {
      const auto [offsets, sizes, unused, also_unused] = fields_of(chunk, chunk_class);
      if (offsets.items().size() != rank || sizes.items().size() != rank)
        refuse(fmt::format("has a chunk of {} with another rank", quote(listing_.name)));
      append_numbers(offsets, numbers_);
      append_numbers(sizes, numbers_);
      const std::span<const uint64_t> both = std::span(numbers_).last(2 * rank);
      listing_.chunks.push_back(
          {both.first(rank), both.last(rank), find_location(name_hash, offsets)});
    }
    return listing_;
  }

  static uint64_t hash_of(uint64_t name_hash, Value offsets) {
    std::array<int64_t, max_rank> numbers;
    const size_t rank = std::min(offsets.items().size(), max_rank);
    for (size_t i = 0; i < rank; ++i) numbers[i] = offsets[i].number();
    return random_hash(text_of(std::as_bytes(std::span(numbers).first(rank))), name_hash);
  }

  bool is_location_of(uint32_t position, std::string_view name, Value offsets) {
    const Fields index = fields_of(locations_[position].key, index_class);
    return index[0].string() == name && std::ranges::equal(index[1].items(), offsets.items(), {},
                                                           &Value::number, &Value::number);
  }

  void index_locations(Value storage_data) {
    locations_ = storage_data.entries();
    check_piece_count(source_.path(), locations_.size());
    by_index_ = HashIndex(locations_.size());
    for (uint32_t i = 0; i < locations_.size(); ++i) {
      const Fields index = fields_of(locations_[i].key, index_class);
      const std::string_view name = index[0].string();
      unpickler_.budget().spend(name.size() + index[1].items().size());
      if (by_index_.insert(hash_of(random_hash(name), index[1]), i,
                           [&](uint32_t other) { return is_location_of(other, name, index[1]); }))
        refuse(fmt::format("gives two places for one piece of {}", quote(name)));
    }
  }

  std::optional<DcpListing::Location> find_location(uint64_t name_hash, Value offsets) {
    const auto position = by_index_.find(hash_of(name_hash, offsets), [&](uint32_t other) {
      return is_location_of(other, listing_.name, offsets);
    });
    if (!position) return std::nullopt;
    const auto [file, offset, length, transforms] =
        fields_of(locations_[*position].value, info_class);
    if (!transforms.items().empty()) {
      fail(ENOTSUP,
           "{}: its pieces are encoded with {}, which allows no random access; save it again "
           "without that extension",
           source_.path(), quote(transforms[0].string()));
    }
    const std::optional<uint64_t> start = offset.natural();
    const std::optional<uint64_t> size = length.natural();
    if (file.string().empty() || !start || !size || !checked_add(*start, *size))
      refuse(fmt::format("gives no range of a file for a piece of {}", quote(listing_.name)));
    unpickler_.budget().spend(file.string().size());
    return DcpListing::Location{file.string(), ByteRange{*start, *size}};
  }

  // An attribute that is not known here could change what the others mean.
  Fields fields_of(Value instance, const CompactClass& type) {
    Fields fields;
    if (instance.is(Kind::tuple)) {
      for (size_t i = 0; i < type.attributes.size(); ++i) fields[i] = instance[i];
      return fields;
    }
    unpickler_.budget().spend(breadth_of(instance));
    for_each_child(instance, [&](Value name, Value value) {
      const auto known = std::ranges::find(type.attributes, name.string());
      if (known != type.attributes.end()) {
        fields[known - type.attributes.begin()] = value;
      } else if (!value.is(Kind::none)) {
        fail(ENOTSUP, "{}: its {} has the field {}, which is not known here", source_.path(),
             quote(instance.type()), quote(name.to_string()));
      }
    });
    return fields;
  }

  Value look_up(Value dict, std::string_view key) {
    unpickler_.budget().spend(dict.entries().size());
    return dict.find(key);
  }

  void append_numbers(Value tuple, Shape& numbers) const {
    check_rank(source_.path(), listing_.name, tuple.items().size());
    bool are_counts = tuple.is_container();
    for (const Value& item : tuple.items()) {
      are_counts &= item.natural().has_value();
      numbers.push_back(item.number());
    }
    if (!are_counts)
      refuse(fmt::format("has a size or offset of {} that is not a count", quote(listing_.name)));
  }

  [[noreturn]] void refuse(std::string_view phrase) const {
    fail_damaged("{} {}; copy or save the checkpoint again", source_.path(), phrase);
  }

  const Source& source_;
  pickle::Unpickler unpickler_;
  std::span<const pickle::Entry> locations_;
  HashIndex by_index_;
  std::map<std::string_view, Value> true_shapes_;
  uint64_t chunk_count_ = 0;
  DcpListing listing_;
  Shape numbers_;  // The listing's chunks point into this.
};

}  // namespace

void read_dcp_metadata(const Source& source, Reserve& reserve,
                       FunctionRef<void(const DcpListing&)> visit) {
  if (source.size() > max_dcp_metadata_size)
    fail(EFBIG, "{} has {} bytes, over the limit of 1 GiB", source.path(), source.size());
  try {
    MetadataReader(source, reserve).read(visit);
  } catch (const Damage&) {
    source.drop_cached_bytes();
    throw;
  }
}

}  // namespace stfs
