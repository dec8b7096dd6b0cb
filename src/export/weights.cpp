#include "export/weights.h"

#include <algorithm>

#include "base/checked.h"
#include "base/limits.h"
#include "base/text.h"
#include "catalog/quantised/settings.h"
#include "content/joined.h"
#include "json/writer.h"

namespace stfs {

ExportWeights::ExportWeights(ExportPartPtr part, const WeightFormat& format,
                             const ExportOptions& options)
    : part_(std::move(part)), writer_(*format.writer), whole_name_(part_->file_name(format)) {
  if (writer_.has_metadata) collect_metadata(options);
  for (const auto& [later, first] : part_->ties) {
    if (!unsupported_reason(later).empty() || !unsupported_reason(first).empty()) continue;
    if (writer_.has_aliases) {
      aliases_in_file_.emplace(first, later);
    } else if (const std::string_view name = entry(first).name();
               metadata_.try_emplace(entry(later).name(), name).first->second != name) {
      continue;  // The key means something else already, so this name gets a copy.
    }
    aliases_.insert(later);
  }
  cut_into_shards(options, part_->may_be_sharded(format));
  if (options.keeps_source_files) keep_source_files(format, options);
}

void ExportWeights::keep_source_files(const WeightFormat& format, const ExportOptions& options) {
  kept_ = group_by_source_file(*part_);
  keeps_names_ = !kept_.empty() && std::ranges::all_of(kept_, [&](const auto& shard) {
    return shard.first->format == &format;
  });
  if (!keeps_names_ && !part_->may_be_sharded(format)) kept_.clear();
  keeps_metadata_ = (options.metadata.empty() || !writer_.has_metadata) && aliases_.empty();
  check_shard_count(part_->catalog->path, kept_.size());
  // Under its old name, a flat dict would pass for the checkpoint that training can resume from.
  for (size_t i = 0; keeps_names_ && !writer_.has_metadata && i < kept_.size(); ++i) {
    const Metadata& values = kept_[i].first->metadata;
    if (values.empty() || is_copied(i)) continue;
    omissions_.push_back(fmt::format(
        "the nesting and the plain values of {}, such as {}: a changed pickle is one flat dict",
        file_name(i), quote(values.front().first)));
  }
}

bool ExportWeights::is_copied(size_t file) const {
  if (!keeps_names_ || !keeps_metadata_) return false;
  const auto& [source, tensors] = kept_[file];
  const auto is_dropped = [&](const auto& pair) {
    return writer_.has_metadata && !metadata_.contains(pair.first);
  };
  return std::ranges::none_of(source->metadata, is_dropped) &&
         is_unchanged(*part_->catalog, *source, tensors);
}

const Component* ExportWeights::own_index() const {
  if (!keeps_names_) return nullptr;
  const Component& component =
      part_->catalog->components[part_->catalog->component_of(*kept_[0].first)];
  return component.has_index() ? &component : nullptr;
}

std::string_view ExportWeights::unsupported_reason(uint32_t tensor) const {
  return writer_.unsupported_reason(entry(tensor).name(), entry(tensor).dtype(),
                                    entry(tensor).shape());
}

// The first file to have a key decides its value.
void ExportWeights::collect_metadata(const ExportOptions& options) {
  for (const WeightFile* file : part_->files)
    metadata_.insert(file->metadata.begin(), file->metadata.end());
  if (part_->catalog->is_dequantised()) {
    for (const std::string_view key : quantised::settings_keys) metadata_.erase(key);
  }
  // transformers wants a "format" key. These three values are kept, since they mean that the
  // tensors are laid out differently.
  if (!is_one_of(metadata_["format"], {"tf", "flax", "mlx"})) metadata_["format"] = "pt";
  for (const auto& [key, value] : options.metadata) {
    metadata_.erase(key);
    if (!value.empty()) metadata_.emplace(key, value);
  }
}

// A shard ends where its data would pass shard=, or its header would pass what readers accept.
void ExportWeights::cut_into_shards(const ExportOptions& options, bool may_cut) {
  const auto header_cost = [&](uint32_t tensor) {
    return writer_.header_cost(entry(tensor).name(), entry(tensor).shape(), part_->most_bytes);
  };
  uint64_t fixed_cost = KiB;
  for (const auto& [key, value] : metadata_)
    fixed_cost += writer_.header_cost(key, {}, 0) + writer_.header_cost(value, {}, 0);

  // Where the metadata fills a header by itself, shards would not help.
  const uint64_t data_room = may_cut ? options.shard_size.value_or(max_size) : max_size;
  const uint64_t header_room = may_cut && fixed_cost < writer_.max_header / 10 * 9
                                   ? writer_.max_header - fixed_cost
                                   : max_size;

  starts_ = {0};
  uint64_t data = 0;
  uint64_t header = 0;
  for (size_t i = 0; i < part_->tensors.size(); ++i) {
    const uint32_t tensor = part_->tensors[i];
    if (const std::string_view reason = unsupported_reason(tensor); !reason.empty()) {
      omissions_.push_back(fmt::format("{}: {}", entry(tensor).name(), reason));
      continue;
    }
    if (aliases_.contains(tensor)) continue;
    uint64_t cost = header_cost(tensor);
    for (auto [alias, end] = aliases_in_file_.equal_range(tensor); alias != end; ++alias)
      cost += header_cost(alias->second);
    const uint64_t size = entry(tensor).bytes();
    if (header > 0 && (data + size > data_room || header + cost > header_room)) {
      starts_.push_back(i);
      data = header = 0;
    }
    data += size;
    header += cost;
  }
  starts_.push_back(part_->tensors.size());
  if (file_count() > max_shards && options.shard_size) {
    fail(EINVAL, "{}: shard= would make {} files, over the limit of 10,000; choose a larger size",
         part_->catalog->path, file_count());
  }
}

std::string ExportWeights::file_name(size_t file) const {
  if (keeps_names_) return relative_name(*part_->catalog, *kept_[file].first);
  const std::string_view whole = whole_name_;
  if (file_count() == 1) return std::string(whole);
  const size_t dot = whole.rfind('.');
  return fmt::format("{}-{:05}-of-{:05}{}", whole.substr(0, dot), file + 1, file_count(),
                     whole.substr(dot));
}

std::string ExportWeights::index_name() const {
  return own_index() != nullptr ? own_index()->index_name : whole_name_ + ".index.json";
}

std::vector<uint32_t> ExportWeights::tensors_in(size_t file) const {
  const std::span<const uint32_t> all =
      kept_.empty()
          ? std::span(part_->tensors).subspan(starts_[file], starts_[file + 1] - starts_[file])
          : std::span(kept_[file].second);
  std::vector<uint32_t> held;
  held.reserve(all.size());
  for (const uint32_t tensor : all) {
    if (unsupported_reason(tensor).empty() && !aliases_.contains(tensor)) held.push_back(tensor);
  }
  return held;
}

ContentPtr ExportWeights::make_file(size_t file) const {
  if (is_copied(file)) return make_copy(*kept_[file].first->source);
  const auto held = std::make_shared<const std::vector<uint32_t>>(tensors_in(file));
  TensorList tensors{held->size(), [catalog = part_->catalog, held](size_t i) {
                       const Entry& named = (*catalog)[(*held)[i]];
                       return NamedTensor{named.name(), named.tensor()};
                     }};
  for (size_t i = 0; i < held->size(); ++i) {
    for (auto [alias, end] = aliases_in_file_.equal_range((*held)[i]); alias != end; ++alias) {
      tensors.aliases.emplace_back(entry(alias->second).name(), i);
    }
  }
  return writer_.write(tensors, metadata_);
}

ContentPtr ExportWeights::make_index(const std::vector<std::string>& file_names) const {
  std::vector<std::pair<std::string_view, size_t>> file_of_name;
  uint64_t total_size = 0;
  bool are_all_copied = true;
  for (size_t file = 0; file < file_count(); ++file) {
    are_all_copied &= is_copied(file);
    for (const uint32_t tensor : tensors_in(file)) {
      total_size += entry(tensor).bytes();
      file_of_name.emplace_back(entry(tensor).name(), file);
      for (auto [alias, end] = aliases_in_file_.equal_range(tensor); alias != end; ++alias) {
        file_of_name.emplace_back(entry(alias->second).name(), file);
      }
    }
  }
  std::ranges::sort(file_of_name);

  json::IndentedWriter json;
  json.begin_object().key("metadata").begin_object().field("total_size", total_size).end_object();
  json.key("weight_map").begin_object();
  for (const auto& [name, file] : file_of_name) json.field(name, file_names[file]);
  std::string text = json.end_object().end_object().take() + '\n';
  check_header_size("the export", "index", text.size());
  if (const Component* component = own_index())
    text = own_index_if_true(*component, text, are_all_copied).value_or(text);
  return make_literal(std::move(text));
}

}  // namespace stfs
